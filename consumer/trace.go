package consumer

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Traced returns m with the W3C trace headers of ctx's span, in place of any
// that it had. Without a span it returns m. Publishers and the outbox call it.
func (m Message) Traced(ctx context.Context) Message {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return m
	}
	traced := m // only this copy goes to the heap, so a message without a span costs no allocation
	traced.Headers = m.headersWithout(propagation.TraceContext{}.Fields()...)
	propagation.TraceContext{}.Inject(ctx, carrier{&traced})
	return traced
}

// inTrace returns ctx with the span that sent m, if m names one.
func (m *Message) inTrace(ctx context.Context) context.Context {
	return propagation.TraceContext{}.Extract(ctx, carrier{m})
}

func (m *Message) headersWithout(names ...string) []Header {
	return slices.DeleteFunc(slices.Clone(m.Headers), func(h Header) bool { return slices.Contains(names, h.Key) })
}

type carrier struct{ *Message }

func (c carrier) Get(key string) string { return string(c.Header(key)) }
func (c carrier) Set(key, value string) { c.Headers = append(c.Headers, Header{key, []byte(value)}) }
func (c carrier) Keys() []string        { return nil } // trace context asks for its headers by name
