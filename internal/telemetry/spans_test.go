package telemetry_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/consumer"
)

func TestRetriesStayInTheSendersTrace(t *testing.T) {
	for _, durable := range []bool{false, true} {
		inWorld(t, func(w *world) {
			w.consume(consumer.Topic{Handler: mixed, Ordering: consumer.OrderNone, Retry: consumer.Retry{Durable: durable}})
			sender := w.send("orders", "flaky")
			w.start()
			time.Sleep(time.Minute)
			for i, s := range w.named("process orders", 2) {
				if s.Parent().SpanID() != sender.SpanID() || len(s.Links()) != 1 || s.SpanKind() != trace.SpanKindConsumer ||
					attr(s, "lastcall.attempt") != strconv.Itoa(i+1) || (s.Status().Code == codes.Error) != (i == 0) {
					w.Errorf("durable %v, attempt %d: %+v", durable, i+1, tracetest.SpanStubFromReadOnlySpan(s))
				}
			}
		})
	}
}

func TestDeadLetterKeepsItsTraceAndSpansKeepNoSecret(t *testing.T) {
	inWorld(t, func(w *world) {
		w.CreateTopic("orders.dlq", 1)
		w.consume(consumer.Topic{Handler: mixed}, consumer.Topic{Name: "orders.dlq", Handler: func(context.Context, *consumer.Message) error { return nil }})
		sender := w.send("orders", "poison")
		w.start()
		time.Sleep(time.Minute)
		for _, name := range []string{"process orders", "dead-letter orders", "process orders.dlq"} {
			if w.named(name, 1)[0].SpanContext().TraceID() != sender.TraceID() {
				w.Errorf("%s is in another trace", name)
			}
		}
		if s := w.named("dead-letter orders", 1)[0]; attr(s, "messaging.operation.type") != "settle" || s.SpanKind() != trace.SpanKindClient {
			w.Errorf("not a settle span: %v", s.Attributes())
		}
		_ = w.stop()
		for _, s := range w.spans.Ended() {
			text := fmt.Sprint(s.Name(), s.Status(), s.Events())
			for _, a := range s.Attributes() {
				text += attr(s, a.Key)
			}
			if strings.Contains(text, "secret") {
				w.Errorf("a key, a value or an error's text is in %s", text)
			}
		}
	})
}

func TestBatchLinksToEachSender(t *testing.T) {
	inWorld(t, func(w *world) {
		w.consume(consumer.Topic{Batch: consumer.Batch{Handler: func(_ context.Context, messages []*consumer.Message) error {
			return make(consumer.BatchErrors, len(messages)) // none has failed
		}}})
		senders := []trace.SpanID{w.send("orders", "a").SpanID(), w.send("orders", "b").SpanID()}
		w.start()
		time.Sleep(time.Second)
		s := w.named("process orders", 1)[0]
		var linked []trace.SpanID
		for _, link := range s.Links() {
			linked = append(linked, link.SpanContext.SpanID())
		}
		if !slices.Equal(linked, senders) || s.Parent().IsValid() || attr(s, "messaging.batch.message_count") != "2" || s.Status().Code == codes.Error {
			w.Errorf("%+v", tracetest.SpanStubFromReadOnlySpan(s))
		}
	})
}

type named struct{ error }

func (named) ErrorType() string { return "out-of-stock" }

func TestErrorTypes(t *testing.T) {
	waits := func(ctx context.Context, _ *consumer.Message) error { <-ctx.Done(); return errSecret }
	for want, topic := range map[string]consumer.Topic{
		"_OTHER":       {Handler: func(context.Context, *consumer.Message) error { return errSecret }},
		"out-of-stock": {Handler: func(context.Context, *consumer.Message) error { return fmt.Errorf("billing: %w", named{errSecret}) }},
		"panic":        {Handler: func(context.Context, *consumer.Message) error { panic("secret") }},
		"timeout":      {Handler: waits, Timeout: time.Second},
		"interrupted":  {Handler: waits},
	} {
		inWorld(t, func(w *world) {
			topic.Retry.Attempts = 1
			w.consume(topic)
			w.send("orders", "a")
			w.start()
			_ = w.stop()
			if got := attr(w.named("process orders", 1)[0], "error.type"); got != want {
				w.Errorf("error.type is %q, want %q", got, want)
			}
			w.expect("messaging.process.duration", values{"error.type=" + want + ",billing,orders,process": 1})
		})
	}
}

func TestBadTraceHeaderBeginsATrace(t *testing.T) {
	inWorld(t, func(w *world) {
		w.consume(consumer.Topic{Handler: mixed})
		_ = w.Publish(w.Context(), consumer.Message{Topic: "orders", Headers: []consumer.Header{{Key: "traceparent", Value: []byte("00-\xff")}}})
		w.start()
		time.Sleep(time.Minute)
		if s := w.named("process orders", 1)[0]; s.Parent().IsValid() || len(s.Links()) > 0 {
			w.Errorf("parent %v, links %v", s.Parent(), s.Links())
		}
	})
}
