// Package telemetry carries the user's OpenTelemetry providers in a context, from
// the call of Run down to each handler. It uses only the API. Every method does
// nothing on a nil *T, which is what a context without providers gives.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/lastcall/lastcall/internal/guard"
)

const (
	scopeName = "github.com/lastcall/lastcall"
	schemaURL = "https://opentelemetry.io/schemas/1.45.0"
	other     = "_OTHER" // the conventions' error type for any failure that has no name
)

// T is a pair of providers, either of which may be absent.
type T struct {
	providers []any
	tracer    trace.Tracer
	meter     metric.Meter
	counters  sync.Map // of metric.Int64Counter, by name

	mu        sync.Mutex
	observers []metric.Registration
}

// New returns nil if both providers are.
func New(tracers trace.TracerProvider, meters metric.MeterProvider) *T {
	if tracers == nil && meters == nil {
		return nil
	}
	t := &T{providers: []any{tracers, meters}}
	if tracers != nil {
		t.tracer = tracers.Tracer(scopeName, trace.WithSchemaURL(schemaURL))
	}
	if meters != nil {
		t.meter = meters.Meter(scopeName, metric.WithSchemaURL(schemaURL))
	}
	return t
}

type key struct{}

// From returns what ctx carries.
func From(ctx context.Context) *T {
	t, _ := ctx.Value(key{}).(*T)
	return t
}

// Into returns a context that carries t.
func (t *T) Into(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, t) }

// Scope returns a T on the same providers whose observers end at its own [T.Close].
func (t *T) Scope() *T {
	if t == nil {
		return nil
	}
	return &T{providers: t.providers, tracer: t.tracer, meter: t.meter}
}

// Close exports what the providers hold, if they can be told to, and ends the observers. It leaves the providers open.
func (t *T) Close(ctx context.Context) (err error) {
	if t == nil {
		return nil
	}
	var flushes []<-chan error
	for _, provider := range t.providers {
		if p, ok := provider.(interface{ ForceFlush(context.Context) error }); ok {
			flushes = append(flushes, guard.Go(func() error { return p.ForceFlush(ctx) }))
		}
	}
	for _, flushed := range flushes {
		err = errors.Join(err, <-flushed)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, observer := range t.observers {
		err = errors.Join(err, observer.Unregister())
	}
	return err
}

// Tracing reports whether spans are wanted.
func (t *T) Tracing() bool { return t != nil && t.tracer != nil }

// Start begins a span.
func (t *T) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !t.Tracing() {
		return ctx, noop.Span{}
	}
	return t.tracer.Start(ctx, name, options...)
}

// End ends a span, as failed if errorType is set. An error's text stays out, since it may quote a payload.
func End(span trace.Span, errorType string, options ...trace.SpanEndOption) {
	if errorType != "" {
		span.SetAttributes(ErrorType(errorType))
		span.SetStatus(codes.Error, "")
	}
	span.End(options...)
}

// ErrorType is the attribute of a failure.
func ErrorType(kind string) attribute.KeyValue { return attribute.String("error.type", kind) }

// Classify returns one of a few stable words for err, or "" for nil.
func Classify(err error) string {
	if err == nil {
		return ""
	}
	if typed, ok := errors.AsType[interface {
		error
		ErrorType() string
	}](err); ok {
		return cmp.Or(typed.ErrorType(), other)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "timeout"
	}
	return other
}

// made gives the error of making an instrument to OpenTelemetry's handler. The instrument is usable all the same.
func made[I any](instrument I, err error) I {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

// Add raises a counter. Adding zero makes its series exist, so that a rate sees the first rise.
func (t *T) Add(i Instrument, n int, attrs ...attribute.KeyValue) {
	if t == nil || t.meter == nil {
		return
	}
	counter, ok := t.counters.Load(i.name)
	if !ok {
		counter = made(t.meter.Int64Counter(i.name, metric.WithUnit(i.unit), metric.WithDescription(i.about)))
		t.counters.Store(i.name, counter)
	}
	// The copy keeps the caller's attributes off the heap, so that with no provider a call allocates nothing.
	counter.(metric.Int64Counter).Add(context.Background(), int64(n), metric.WithAttributeSet(attribute.NewSet(slices.Clone(attrs)...)))
}

// Set records a gauge.
func (t *T) Set(i Instrument, value float64, attrs ...attribute.KeyValue) {
	if t != nil && t.meter != nil {
		made(t.meter.Float64Gauge(i.name, metric.WithUnit(i.unit), metric.WithDescription(i.about))).Record(context.Background(), value, metric.WithAttributes(attrs...))
	}
}

// Histogram returns one for seconds, or nil.
func (t *T) Histogram(i Instrument) metric.Float64Histogram {
	if t == nil || t.meter == nil {
		return nil
	}
	return made(t.meter.Float64Histogram(i.name, metric.WithUnit(i.unit), metric.WithDescription(i.about),
		metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)))
}

// Report gives one value of an observed instrument.
type Report func(i Instrument, value int64, attrs ...attribute.KeyValue)

// Observe has read called at each collection, until Close. It may report only the given instruments.
func (t *T) Observe(read func(Report), instruments ...Instrument) {
	if t == nil || t.meter == nil {
		return
	}
	byName := map[string]metric.Int64Observable{}
	var all []metric.Observable
	for _, i := range instruments {
		if i.rises {
			byName[i.name] = made(t.meter.Int64ObservableCounter(i.name, metric.WithUnit(i.unit), metric.WithDescription(i.about)))
		} else {
			byName[i.name] = made(t.meter.Int64ObservableGauge(i.name, metric.WithUnit(i.unit), metric.WithDescription(i.about)))
		}
		all = append(all, byName[i.name])
	}
	observer := made(t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		read(func(i Instrument, value int64, attrs ...attribute.KeyValue) {
			o.ObserveInt64(byName[i.name], value, metric.WithAttributes(attrs...))
		})
		return nil
	}, all...))
	t.mu.Lock()
	defer t.mu.Unlock()
	if observer != nil {
		t.observers = append(t.observers, observer)
	}
}

// Flag is a gauge's value for a condition.
func Flag(on bool) int64 {
	if on {
		return 1
	}
	return 0
}
