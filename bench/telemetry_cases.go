package main

import (
	"context"
	"errors"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lastcall/lastcall/lifecycle"
)

func telemetryCases() []benchCase {
	b := &backlog{topic: "telemetry"}
	setUp := func(ctx context.Context, e *env) error {
		if b.size > 0 {
			return nil // the other case has filled it
		}
		return b.fill(ctx, e, scaled(e, 4_000_000))
	}
	throughput := func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
		return measureThroughput(ctx, e, newTrial(b), consume, 0)
	}
	return []benchCase{{
		name:       "telemetry/no-op",
		about:      "A handler that only counts, at concurrency 256. " + backlogShape + " " + throughputMethod,
		setUp:      setUp,
		contenders: telemetryContenders(throughput),
		metrics:    []metric{messageRate, allocations, measuredFor},
	}, {
		name:  "telemetry/share",
		about: "The workload of telemetry/no-op, profiled. " + shareMethod,
		setUp: setUp,
		once:  true,
		contenders: telemetryContenders(func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
			return measureShare(ctx, e, b, consume)
		}),
		metrics: []metric{cpuShare, hostShare, cpuSamples, ownAllocations},
		targets: []target{{
			figure: metric{"with no provider, " + cpuShare.name, 2},
			value:  func(r results) float64 { return r.median("off", cpuShare) },
			bound:  3,
			atMost: true,
		}, {
			figure: metric{"with no provider, " + ownAllocations.name, 3},
			value:  func(r results) float64 { return r.median("off", ownAllocations) },
			bound:  0.001, // a consumer allocates a few times at its start
			atMost: true,
		}},
	}}
}

func telemetryContenders(measure func(context.Context, *env, consumeFunc) (sample, error)) []contender {
	enter := func(name string, consume consumeFunc, settings string) contender {
		return contender{name, settings, func(ctx context.Context, e *env) (sample, error) { return measure(ctx, e, consume) }}
	}
	consume := consumeLastcall(kafkaAt, 256)
	return []contender{
		enter("off", consume, "no provider."),
		enter("metrics", withProviders(consume, false), "the SDK's MeterProvider "+moduleVersion("go.opentelemetry.io/otel/sdk/metric")+", collected once, at the end."),
		enter("sampled", withProviders(consume, true), "also its TracerProvider, which samples 1% of messages and batches them for an exporter that discards them. "+
			"The messages have no trace header."),
	}
}

func withProviders(consume consumeFunc, tracing bool) consumeFunc {
	return func(ctx context.Context, s subscription) error {
		reader := sdkmetric.NewManualReader()
		meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		observed := lifecycle.WithTelemetry(ctx, nil, meters)
		if tracing {
			tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()),
				sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01))))
			defer tracers.Shutdown(context.Background()) //nolint:errcheck // Its exporter cannot fail.
			observed = lifecycle.WithTelemetry(ctx, tracers, meters)
		}
		var data metricdata.ResourceMetrics
		err := errors.Join(consume(observed, s), reader.Collect(context.Background(), &data))
		if err == nil && len(data.ScopeMetrics) == 0 {
			return errors.New("no metric was recorded")
		}
		return err
	}
}
