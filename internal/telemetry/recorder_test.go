// Package telemetry_test checks what the library's packages report, through the SDK.
package telemetry_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	api "go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/lifecycle"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// world is an app with both providers, and a broker with the topic "orders", on a fake clock.
type world struct {
	*testing.T
	*consumertest.Broker
	app     *lifecycle.App
	tracers *trace.TracerProvider
	spans   *tracetest.SpanRecorder
	meters  *metric.MeterProvider
	reader  *metric.ManualReader
	stop    func() error
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Broker: consumertest.NewBroker(), spans: tracetest.NewSpanRecorder(), reader: metric.NewManualReader()}
		w.app = lifecycle.New(lifecycle.Config{Logger: quiet})
		w.tracers, w.meters = trace.NewTracerProvider(trace.WithSpanProcessor(w.spans)), metric.NewMeterProvider(metric.WithReader(w.reader))
		w.CreateTopic("orders", 1)
		test(w)
	})
}

// consume adds a consumer of the group "billing". A topic's name defaults to "orders".
func (w *world) consume(topics ...consumer.Topic) *consumer.Consumer {
	for i := range topics {
		if topics[i].Name == "" {
			topics[i].Name = "orders"
		}
	}
	c := must(consumer.New(w.Broker, consumer.Config{Group: "billing", Topics: topics, Logger: quiet}))
	w.app.Add(c)
	return c
}

func (w *world) start() {
	ctx, cancel := context.WithCancel(lifecycle.WithTelemetry(w.Context(), w.tracers, w.meters))
	result := make(chan error, 1)
	go func() { result <- w.app.Run(ctx) }()
	w.stop = sync.OnceValue(func() error { cancel(); return <-result })
	w.Cleanup(func() { _ = w.stop() })
	synctest.Wait()
}

// send publishes a message in a trace of its own. Its key and value are secret.
func (w *world) send(topic, id string) api.SpanContext {
	ctx, span := w.tracers.Tracer("test").Start(w.Context(), "send")
	defer span.End()
	m := consumer.Message{Topic: topic, Key: []byte("secret-" + id), Value: []byte("secret-" + id), Headers: []consumer.Header{{Key: "id", Value: []byte(id)}}}
	if err := w.Publish(ctx, m); err != nil {
		w.Fatal(err)
	}
	return span.SpanContext()
}

func id(m *consumer.Message) string { return string(m.Header("id")) }

// series returns a metric's values by their attributes, such as "a=1,b=2". A histogram gives its count, and its sum under name + ".sum".
func (w *world) series(name string) map[string]float64 {
	synctest.Wait()
	return collect(w.reader, name)
}

func collect(reader *metric.ManualReader, name string) map[string]float64 {
	var data metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &data); err != nil {
		panic(err)
	}
	values := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != strings.TrimSuffix(name, ".sum") {
				continue
			}
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				addPoints(values, d.DataPoints)
			case metricdata.Gauge[int64]:
				addPoints(values, d.DataPoints)
			case metricdata.Gauge[float64]:
				addPoints(values, d.DataPoints)
			case metricdata.Histogram[float64]:
				for _, p := range d.DataPoints {
					values[encode(p.Attributes)] = map[bool]float64{true: float64(p.Count), false: p.Sum}[m.Name == name]
				}
			}
		}
	}
	return values
}

func addPoints[N int64 | float64](values map[string]float64, points []metricdata.DataPoint[N]) {
	for _, p := range points {
		values[encode(p.Attributes)] = float64(p.Value)
	}
}

// short drops what the attributes of every consumer's metric have in common.
var short = strings.NewReplacer("messaging.consumer.group.name=billing", "billing", ",messaging.system.name=consumertest", "",
	"messaging.destination.name=", "", "messaging.destination.", "", "messaging.operation.name=", "", "messaging.operation.type=", "", "lastcall.", "")

func encode(set attribute.Set) string { return short.Replace(set.Encoded(attribute.DefaultEncoder())) }

type values = map[string]float64

// expect requires exactly these series, so an attribute without a bound fails it.
func (w *world) expect(name string, want values) {
	w.Helper()
	if got := w.series(name); !maps.Equal(got, want) {
		w.Errorf("%s:\n got %#v\nwant %#v", name, got, want)
	}
}

// named returns the ended spans of that name, of which there must be n.
func (w *world) named(name string, n int) []trace.ReadOnlySpan {
	w.Helper()
	synctest.Wait()
	spans := slices.DeleteFunc(w.spans.Ended(), func(s trace.ReadOnlySpan) bool { return s.Name() != name })
	if len(spans) != n {
		w.Fatalf("%d spans are named %q, want %d", len(spans), name, n)
	}
	return spans
}

func attr(s trace.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(s.Attributes()...)
	if value, ok := set.Value(key); ok {
		return fmt.Sprint(value.AsInterface())
	}
	return ""
}
