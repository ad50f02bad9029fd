package consumer_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

var errDown = errors.New("connection refused")

func TestOutageDeadLettersNothingAndClearsUnaided(t *testing.T) {
	for name, c := range map[string]struct {
		keys   []string
		outage time.Duration
	}{
		"under load":             {distinctKeys(5000), 2 * time.Minute},
		"with one key":           {slices.Repeat([]string{"a"}, 100), 2 * time.Minute},
		"with one message":       {[]string{"a"}, 2 * time.Minute},
		"beyond all the retries": {slices.Repeat(distinctKeys(40), 20), 25 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 4, func(w *world) {
				var calls atomic.Int64
				upAt := time.Now().Add(c.outage)
				w.send(c.keys...)
				w.start(consumer.Topic{Handler: func(context.Context, *consumer.Message) error {
					if time.Now().Before(upAt) {
						calls.Add(1)
						return errDown
					}
					return nil
				}})
				if o := w.settle(); len(o.Acked) != len(c.keys) || time.Since(upAt) > 80*time.Second {
					w.Errorf("%d acked and %d dead-lettered, %v after the outage", len(o.Acked), len(o.DeadLettered), time.Since(upAt))
				}
				if most := 100 + 4*int64(c.outage.Seconds()); calls.Load() > most {
					w.Errorf("%d calls during the outage; a probe a second from each partition allows %d", calls.Load(), most)
				}
			})
		})
	}
}

func TestRunOfPoisonDoesNotWedgeTheBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		poison, good []string
		goodWithin   time.Duration
	}{
		"one good message":       {distinctKeys(2000), []string{"good"}, 2 * time.Second},
		"behind the same keys":   {distinctKeys(50), distinctKeys(50), 40 * time.Second},
		"longer than the window": {distinctKeys(5000), []string{"good"}, 40 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.send(slices.Concat(c.poison, c.good)...)
				w.start(consumer.Topic{Buffer: consumer.Buffer{Messages: 3000}, Retry: consumer.Retry{Attempts: 2}, Handler: func(_ context.Context, m *consumer.Message) error {
					if number(m) < len(c.poison) {
						return errDown
					}
					return nil
				}})
				time.Sleep(c.goodWithin)
				if done := w.finished(); len(done) != len(c.good) {
					w.Errorf("%d good messages were handled", len(done))
				}
				if o := w.settle(); len(o.DeadLettered) != len(c.poison) {
					w.Errorf("%d dead letters", len(o.DeadLettered))
				}
			})
		})
	}
}

func TestRateLimitsStartsOverAllPartitions(t *testing.T) {
	for _, perSecond := range []float64{0.5, 100, 5000} {
		inWorld(t, 4, func(w *world) {
			w.send(distinctKeys(int(perSecond * 5))...)
			w.start(consumer.Topic{Rate: perSecond, Handler: succeed})
			time.Sleep(3 * time.Second)
			if done := float64(len(w.finished())); done < 3*perSecond || done > 3.02*perSecond+1 {
				w.Errorf("%v messages in 3 s at a rate of %v", done, perSecond)
			}
			w.settle()
		})
	}
}
