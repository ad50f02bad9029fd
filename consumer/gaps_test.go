package consumer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

// offsetOnly is a broker whose commits have no metadata.
type offsetOnly struct {
	consumer.Broker
	consumer.Session
}

func (o offsetOnly) Connect(ctx context.Context, s consumer.Subscription) (_ consumer.Session, err error) {
	o.Session, err = o.Broker.Connect(ctx, s)
	return o, err
}

func (o offsetOnly) Consume(assign func(consumer.Assignment) *consumer.Claim) error {
	return o.Session.Consume(func(a consumer.Assignment) *consumer.Claim {
		a.OffsetOnly = true
		return assign(a)
	})
}

func TestDrainRunsTheGapsAndNothingAbove(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.via = offsetOnly{Broker: w.Broker}
		w.send("a", "b", "b", "failing", "c")
		w.send(slices.Repeat([]string{"b"}, 495)...)
		m := w.start(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
			if number(m) == 3 && m.Attempt == 1 {
				return ack.RetryAfter(time.Hour, errors.New("later"))
			}
			return pause(ctx, time.Second)
		}})
		if summary, took, err := m.stop(time.Minute); err != nil || summary.WillRepeat != 0 || took != 2*time.Second {
			w.Fatalf("took %v: %+v, %v", took, summary, err)
		}
		w.expectFinished(0, 1, 2, 3, 4)
		w.start(consumer.Topic{Handler: succeed})
		if got := w.finished(); len(got) != 495 || got[0] != 5 {
			w.Errorf("the next owner ran %v", got)
		}
	})
}

func TestGapThatStillFailsSpendsNothingAndItsRepeatsAreCounted(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.via = offsetOnly{Broker: w.Broker}
		w.send(distinctKeys(10)...)
		runs := 0
		m := w.start(consumer.Topic{Retry: consumer.Retry{Attempts: 2}, Handler: func(_ context.Context, m *consumer.Message) error {
			if number(m) == 3 {
				runs++
				return errors.New("no")
			}
			return nil
		}})
		summary, _, _ := m.stop(time.Minute)
		if got := w.Outcomes("billing", "orders"); runs != 2 || summary.WillRepeat != 6 || len(got.Acked) != 3 || len(w.Messages("orders.dlq")) > 0 {
			w.Errorf("%d runs; %+v; %+v", runs, summary, got)
		}
	})
}

func TestHotKeyCannotMakeADrainLong(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.via = offsetOnly{Broker: w.Broker}
		for _, key := range distinctKeys(2000) {
			w.send("hot", key)
		}
		m := w.start(consumer.Topic{Handler: func(ctx context.Context, _ *consumer.Message) error { return pause(ctx, 100*time.Millisecond) }})
		time.Sleep(10 * time.Second)
		if summary, took, err := m.stop(time.Minute); err != nil || summary.WillRepeat != 0 || took > 7*time.Second {
			w.Errorf("took %v: %+v, %v", took, summary, err)
		}
	})
}
