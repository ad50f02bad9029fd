package main

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

// newProviders also returns the handler that Prometheus scrapes. The providers
// need no Shutdown at the end of the process, since App.Run has flushed them.
func newProviders(ctx context.Context) (*trace.TracerProvider, *metric.MeterProvider, http.Handler, error) {
	// Without an instance id, the replicas would push over each other's series.
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "billing"), attribute.String("service.instance.id", rand.Text())),
		resource.WithFromEnv())
	if err != nil {
		return nil, nil, nil, err
	}
	spans, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	pushed, err := otlpmetrichttp.New(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	registry := prometheus.NewRegistry()
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return nil, nil, nil, err
	}
	tracers := trace.NewTracerProvider(trace.WithResource(service), trace.WithBatcher(spans),
		trace.WithSampler(trace.ParentBased(everyStop{trace.TraceIDRatioBased(0.01)})))
	meters := metric.NewMeterProvider(metric.WithResource(service), metric.WithReader(metric.NewPeriodicReader(pushed)), metric.WithReader(scraped))
	return tracers, meters, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}

// everyStop keeps the trace of each stop, and samples the others.
type everyStop struct{ trace.Sampler }

func (s everyStop) ShouldSample(p trace.SamplingParameters) trace.SamplingResult {
	if p.Name == "stop" {
		return trace.AlwaysSample().ShouldSample(p)
	}
	return s.Sampler.ShouldSample(p)
}
