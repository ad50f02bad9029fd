package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

func TestKeyWaitsThroughErrorPanicAndGoexit(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a", "a", "b")
		w.start(consumer.Topic{Concurrency: 1, Handler: func(_ context.Context, m *consumer.Message) error {
			switch {
			case number(m) != 0:
			case m.Attempt == 1:
				return errors.New("no")
			case m.Attempt == 2:
				panic("oops")
			case m.Attempt == 3:
				runtime.Goexit()
			case m.Attempt == 4:
				return (*time.ParseError)(nil)
			}
			return nil
		}})
		w.settle()
		if got := w.finished(); !slices.Equal(got, []int{2, 0, 1}) {
			w.Errorf("finished %v", got)
		}
		w.expectLog("panic: oops")
	})
}

func TestDefaultRetriesOutlastFiveMinutes(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a")
		began := time.Now()
		w.start(consumer.Topic{Handler: func(context.Context, *consumer.Message) error { return errors.New("down") }})
		dead := w.settle().DeadLettered
		if took := time.Since(began); len(dead) != 1 || took < 6*time.Minute || took > 8*time.Minute {
			w.Errorf("%d dead letters after %v", len(dead), took)
		}
	})
}

func TestPostponeSpendsNoAttempt(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a")
		began := time.Now()
		w.start(consumer.Topic{Retry: consumer.Retry{Attempts: 1}, Handler: func(context.Context, *consumer.Message) error {
			if time.Since(began) < time.Hour {
				return ack.Postpone(0, errors.New("down"))
			}
			return nil
		}})
		if got := w.settle(); len(got.Acked) != 1 {
			w.Errorf("outcomes %+v", got)
		}
	})
}

func TestAttemptsAndBackOffFollowTheMessageAcrossOwners(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("poison", "other")
		began := time.Now()
		var runs []string
		topic := consumer.Topic{Retry: consumer.Retry{Attempts: 3}, Handler: func(_ context.Context, m *consumer.Message) error {
			if number(m) == 1 {
				return nil
			}
			runs = append(runs, fmt.Sprint(m.Attempt, " at ", time.Since(began)))
			return ack.RetryAfter(10*time.Minute, errors.New("no"))
		}}
		for range 30 {
			m := w.start(topic)
			time.Sleep(20 * time.Second)
			w.Members("billing")[0].Revoke()
			time.Sleep(25 * time.Second)
			_, _, err := m.stop(time.Second)
			w.must(err)
		}
		if want := []string{"1 at 0s", "2 at 10m0s", "3 at 20m0s"}; !slices.Equal(runs, want) || len(w.Messages("orders.dlq")) != 1 {
			w.Errorf("runs %q, want %q and a dead letter", runs, want)
		}
		w.expectFinished(1)
	})
}

func TestReplayedDeadLetterKeepsItsOriginAndDoesNotGrow(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.start(consumer.Topic{Handler: func(context.Context, *consumer.Message) error {
			return ack.DeadLetter(errors.New("\x1b[2J\xff\n" + strings.Repeat("é", 1<<20)))
		}})
		letter := consumer.Message{Key: []byte("k"), Headers: []consumer.Header{{Key: "trace", Value: []byte("t")}}}
		for round := range 20 {
			letter.Topic = "orders"
			w.must(w.Publish(w.Context(), letter))
			w.settle()
			letter = w.Messages("orders.dlq")[round]
			reason := letter.Header(consumer.HeaderError)
			if len(letter.Headers) != 10 || letter.Value != nil || string(letter.Key) != "k" || string(letter.Header("trace")) != "t" ||
				string(letter.Header(consumer.HeaderOriginOffset)) != "0" || len(reason) > 1024 || !utf8.Valid(reason) || strings.ContainsAny(string(reason), "\x1b\n") {
				w.Fatalf("round %d: %q", round, letter.Headers)
			}
		}
	})
}

func TestUnwrittenDeadLetterHoldsItsOffsetAndItsKey(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("ok", "bad", "ok", "bad")
		refusal := errors.New("not allowed")
		w.RefuseWrites("orders.dlq", refusal)
		topic := consumer.Topic{Handler: func(_ context.Context, m *consumer.Message) error {
			if number(m) == 1 {
				return ack.DeadLetter(errors.New("bad"))
			}
			return nil
		}}
		m := w.start(topic)
		time.Sleep(time.Hour)
		w.expectFinished(0, 2)
		if s := m.Status()[0]; s.Committed != 1 || s.Writing != 1 || !errors.Is(s.Err, refusal) {
			w.Errorf("status %+v", s)
		}
		w.expectLog("dead letter not written; its offset is held")

		w.Members("billing")[0].Crash()
		if summary, took, err := w.start(topic).stop(time.Minute); !slices.Equal(offsets(summary.Interrupted), []int64{1}) || took != 0 || !errors.Is(err, refusal) {
			w.Errorf("a stop took %v and reported %+v", took, summary)
		}
		w.RefuseWrites("orders.dlq", nil)
		w.start(topic)
		if got := w.settle(); len(got.DeadLettered) != 1 {
			w.Errorf("outcomes %+v", got)
		}
		w.expectFinished(3)
	})
}

func TestOversizedDeadLetterGoesToItsFallback(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("big")
		w.RefuseWrites("orders.dlq", consumer.ErrTooLarge)
		calls := 0
		w.start(consumer.Topic{
			Handler: func(context.Context, *consumer.Message) error { return ack.DeadLetter(errors.New("why")) },
			OnOversizedDeadLetter: func(_ context.Context, m *consumer.Message) error {
				if calls++; calls == 1 || string(m.Header(consumer.HeaderError)) != "why" {
					panic("not stored")
				}
				return nil
			},
		})
		if w.settle(); calls != 2 {
			w.Errorf("settled after %d calls", calls)
		}
		w.expectLog("too large")
	})
}

// countingBroker counts the tries to write a dead letter.
type countingBroker struct {
	consumer.Broker
	consumer.Session
	tries atomic.Int64
}

func (b *countingBroker) Connect(ctx context.Context, s consumer.Subscription) (_ consumer.Session, err error) {
	b.Session, err = b.Broker.Connect(ctx, s)
	return b, err
}

func (b *countingBroker) DeadLetter(ctx context.Context, m consumer.Message) error {
	b.tries.Add(1)
	return b.Session.DeadLetter(ctx, m)
}

func TestRefusedDeadLetterBacksOff(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		broker := &countingBroker{Broker: w.Broker}
		w.via = broker
		w.RefuseWrites("orders.dlq", errors.New("not allowed"))
		w.send("bad")
		w.start(consumer.Topic{Handler: func(context.Context, *consumer.Message) error { return ack.DeadLetter(errors.New("bad")) }})
		time.Sleep(10 * time.Minute)
		if tries := broker.tries.Load(); tries < 20 || tries > 1000 {
			w.Errorf("%d tries in 10 minutes", tries)
		}
	})
}
