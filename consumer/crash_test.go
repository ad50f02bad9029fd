package consumer_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func TestMessageThatKillsTheProcessIsDeadLetteredAlone(t *testing.T) {
	for name, c := range map[string]struct {
		culprit      int
		others, fuse time.Duration
		batched      bool
	}{
		"first in the backlog":          {0, 10 * time.Millisecond, 0, false},
		"deep, before any usual commit": {5000, time.Microsecond, 0, false},
		"slow to kill":                  {700, 10 * time.Millisecond, 20 * time.Second, false},
		"in a batch":                    {700, 10 * time.Millisecond, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				const sent, mostCrashes = 6000, 7
				w.send(slices.Repeat(distinctKeys(sent/4), 4)...)
				var crashes atomic.Int32
				handler := func(ctx context.Context, m *consumer.Message) error {
					if number(m) != c.culprit {
						return pause(ctx, c.others)
					}
					if pause(ctx, c.fuse) == nil {
						crashes.Add(1)
						w.Members("billing")[0].Crash()
					}
					return nil
				}
				topic := consumer.Topic{Handler: handler}
				if c.batched {
					topic = consumer.Topic{Batch: consumer.Batch{Handler: func(ctx context.Context, all []*consumer.Message) error {
						for _, m := range all {
							_ = handler(ctx, m)
						}
						return nil
					}}}
				}
				for range mostCrashes + 1 {
					m := w.start(topic)
					time.Sleep(3 * time.Minute)
					_, _, _ = m.stop(time.Second)
				}
				o := w.Outcomes("billing", "orders")
				if len(o.Acked) != sent-1 || len(o.DeadLettered) != 1 || number(&o.DeadLettered[0]) != c.culprit {
					w.Fatalf("after %d crashes, %d acked and %d dead-lettered", crashes.Load(), len(o.Acked), len(o.DeadLettered))
				}
				if reason := w.Messages("orders.dlq")[0].Header(consumer.HeaderError); !strings.Contains(string(reason), "process died") {
					w.Errorf("the reason is %q", reason)
				}
				w.Log(crashes.Load(), "crashes")
			})
		})
	}
}

func TestDeploysAtOnePositionAreNotCrashes(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("stuck")
		for range 8 {
			m := w.start(consumer.Topic{Retry: consumer.Retry{Attempts: 1000}, Handler: func(context.Context, *consumer.Message) error { return errDown }})
			time.Sleep(time.Minute)
			_, _, err := m.stop(time.Second)
			w.must(err)
		}
		if strings.Contains(w.logged.String(), "died") || len(w.Messages("orders.dlq")) > 0 {
			w.Error(w.logged.String())
		}
	})
}
