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

func TestOutageDeadLettersNothingWhateverInterruptsIt(t *testing.T) {
	for name, c := range map[string]struct {
		outage    time.Duration
		interrupt func(*world, *member, consumer.Topic, *atomic.Bool)
	}{
		"one success": {15 * time.Minute, func(_ *world, _ *member, _ consumer.Topic, blip *atomic.Bool) { blip.Store(true) }},
		"a restart": {15 * time.Minute, func(w *world, m *member, topic consumer.Topic, _ *atomic.Bool) {
			_, _, err := m.stop(time.Second)
			w.must(err)
			w.start(topic)
		}},
		"a pause beyond MaxOutage": {50 * time.Minute, func(w *world, m *member, _ consumer.Topic, _ *atomic.Bool) {
			w.must(m.Pause("orders"))
			time.Sleep(35 * time.Minute)
			w.must(m.Resume("orders"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				var blip atomic.Bool
				upAt := time.Now().Add(c.outage)
				topic := consumer.Topic{Handler: func(context.Context, *consumer.Message) error {
					if time.Now().Before(upAt) && !blip.Swap(false) {
						return errDown
					}
					return nil
				}}
				w.send(slices.Repeat(distinctKeys(20), 10)...)
				m := w.start(topic)
				time.Sleep(time.Minute)
				c.interrupt(w, m, topic, &blip)
				if o := w.settle(); len(o.DeadLettered) > 0 {
					w.Errorf("%d dead letters", len(o.DeadLettered))
				}
			})
		})
	}
}

func TestStopDuringAnOutageRunsNoGaps(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.via = offsetOnly{Broker: w.Broker}
		w.send(distinctKeys(2000)...)
		m := w.start(consumer.Topic{Handler: func(ctx context.Context, _ *consumer.Message) error {
			return errors.Join(pause(ctx, 900*time.Millisecond), errDown)
		}})
		time.Sleep(6500 * time.Millisecond) // during the fifth probe, which looks ahead
		if _, took, err := m.stop(20 * time.Second); err != nil || took > time.Second {
			w.Errorf("got %v after %v", err, took)
		}
	})
}

func TestDeadLetterNamesItsOwnTopicDespiteForwardedHeaders(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.must(w.Publish(w.Context(), consumer.Message{Topic: "orders", Value: []byte("0"), Headers: []consumer.Header{{Key: consumer.HeaderOriginTopic, Value: []byte("upstream")}}}))
		w.start(consumer.Topic{Retry: consumer.Retry{Attempts: 1}, Handler: func(context.Context, *consumer.Message) error { return errDown }})
		w.settle()
		if origin := w.Messages("orders.dlq")[0].Header(consumer.HeaderOriginTopic); string(origin) != "orders" {
			w.Errorf("the origin is %q", origin)
		}
	})
}
