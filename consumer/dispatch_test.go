package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
)

func TestOrderingDecidesWhatRunsTogether(t *testing.T) {
	for ordering, want := range map[consumer.Ordering]int{consumer.OrderByKey: 5, consumer.OrderByPartition: 1, consumer.OrderNone: 8} {
		inWorld(t, 1, func(w *world) {
			w.send("a", "a", "b", "b", "", "")
			w.must(w.Publish(w.Context(), consumer.Message{Topic: "orders"}, consumer.Message{Topic: "orders"}))
			m := w.start(consumer.Topic{Ordering: ordering, Handler: func(ctx context.Context, _ *consumer.Message) error { return pause(ctx, time.Second) }})
			if got := m.Status()[0].Running; got != want {
				w.Errorf("%s: %d run at once, want %d", ordering, got, want)
			}
		})
	}
}

func TestConcurrencyIsReachedAndNotExceeded(t *testing.T) {
	inWorld(t, 4, func(w *world) {
		w.send(distinctKeys(3000)...)
		w.start(consumer.Topic{Concurrency: 1000, Handler: func(ctx context.Context, _ *consumer.Message) error { return pause(ctx, time.Second) }})
		for range 3 {
			time.Sleep(time.Second)
			if got := len(w.finished()); got != 1000 {
				w.Fatalf("%d finished in a second, want 1000", got)
			}
		}
	})
}

func TestBacklogDoesNotStarveAnotherPartition(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.send(slices.Repeat([]string{"a"}, 1000)...)
		w.start(consumer.Topic{Concurrency: 1, Ordering: consumer.OrderNone, Handler: func(ctx context.Context, _ *consumer.Message) error { return pause(ctx, time.Second) }})
		w.send("d")
		time.Sleep(3 * time.Second)
		if got := w.finished(); !slices.Contains(got, 1000) {
			w.Fatalf("finished %v", got)
		}
	})
}

func TestFullWindowPausesOnlyItsPartitionAndNamesTheKey(t *testing.T) {
	for name, c := range map[string]struct {
		buffer        consumer.Buffer
		backlog, most int
	}{
		"messages": {consumer.Buffer{Messages: 200}, 5000, 200},
		"bytes":    {consumer.Buffer{Bytes: 800}, 5000, 200},
		"metadata": {consumer.Buffer{}, 30_000, 25_100},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 2, func(w *world) {
				w.send(slices.Repeat([]string{"a"}, c.backlog)...)
				m := w.start(consumer.Topic{Buffer: c.buffer, Handler: func(_ context.Context, m *consumer.Message) error {
					if number(m) == 0 && m.Attempt == 1 {
						return ack.RetryAfter(time.Hour, errors.New("stuck"))
					}
					return nil
				}})
				w.send(slices.Repeat([]string{"d"}, 1000)...)
				time.Sleep(time.Minute)
				if got := len(w.finished()); got != 1000 {
					w.Errorf("the other partition finished %d", got)
				}
				stuck, other := m.Status()[1], m.Status()[0]
				if stuck.Blocked == nil || string(stuck.Blocked.Key) != "a" || stuck.Buffered > c.most || other.Blocked != nil {
					w.Errorf("status %+v", m.Status())
				}
				w.expectLog(`partition blocked: its window is full behind one key" group=billing topic=orders partition=1 key="\"a\""`)
				w.settle()
				if got := w.finished(); len(got) != c.backlog || !slices.IsSorted(got) {
					w.Errorf("%d finished after the back-off", len(got))
				}
			})
		})
	}
}

func TestTimeoutCancelsWithItsCauseAndSpendsTheAttempt(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.start(consumer.Topic{Timeout: 10 * time.Second, Retry: consumer.Retry{Attempts: 1}, Handler: func(ctx context.Context, _ *consumer.Message) error {
			began := time.Now()
			<-ctx.Done()
			if took := time.Since(began); took < 10*time.Second || took > 10200*time.Millisecond || !errors.Is(context.Cause(ctx), consumer.ErrTimeout) {
				w.Errorf("cancelled after %v by %v", took, context.Cause(ctx))
			}
			return ctx.Err()
		}})
		for _, key := range distinctKeys(20) {
			w.send(key)
			time.Sleep(70 * time.Millisecond)
		}
		if got := len(w.settle().DeadLettered); got != 20 {
			w.Errorf("%d dead letters", got)
		}
	})
}

func TestMiddlewareRunsOutsideInAndCannotChangeARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := consumertest.NewBroker()
		b.CreateTopic("orders", 1)
		_ = b.Publish(t.Context(), consumer.Message{Topic: "orders", Value: []byte("v")})
		tag := func(suffix string) consumer.Middleware {
			return func(next consumer.Handler) consumer.Handler {
				return func(ctx context.Context, m *consumer.Message) error {
					m.Value, m.Offset = append(m.Value, suffix...), 99
					return next(ctx, m)
				}
			}
		}
		var runs atomic.Int32
		c, _ := consumer.New(b, consumer.Config{Group: "g", Logger: slog.New(slog.DiscardHandler), Middleware: []consumer.Middleware{tag("1"), tag("2")}, Topics: []consumer.Topic{{
			Name: "orders", Retry: consumer.Retry{Attempts: 2}, Handler: func(_ context.Context, m *consumer.Message) error {
				if runs.Add(1); string(m.Value) != "v12" {
					t.Errorf("got %q", m.Value)
				}
				return errors.New("no")
			},
		}}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := c.Run(ctx); err != nil || runs.Load() != 2 || string(b.Messages("orders.dlq")[0].Value) != "v" {
			t.Errorf("got %v after %d runs, and %+v", err, runs.Load(), b.Messages("orders.dlq"))
		}
	})
}

func TestEveryMistakeIsNamed(t *testing.T) {
	_, err := consumer.New(nil, consumer.Config{StopTimeout: 20, Middleware: []consumer.Middleware{nil}, Topics: []consumer.Topic{
		{},
		{Name: "a", Handler: succeed, Concurrency: -1, Ordering: "keys", Timeout: 30, DeadLetterTopic: "a"},
		{Name: "a", Handler: succeed, Retry: consumer.Retry{Attempts: -1, Backoff: time.Hour, MaxBackoff: time.Second}, Buffer: consumer.Buffer{Messages: -1, Bytes: -1}},
	}})
	for _, want := range []string{
		"broker", "Group", "StopTimeout is 20ns", "Middleware", "Topics[0] has no Name", "no Handler", "Concurrency is -1", `Ordering is "keys"`,
		"Timeout is 30ns", "DeadLetterTopic", "listed twice", "Retry.Attempts", "Retry.Backoff", "Buffer.Messages", "Buffer.Bytes",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from: %v", want, err)
		}
	}
}
