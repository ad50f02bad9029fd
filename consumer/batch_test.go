package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

// batches notes each batch as "time numbers", and gives the result that decide returns.
type batches struct {
	*world
	began time.Time
	seen  []string
}

func (w *world) startBatches(batch consumer.Batch, decide func([]int) error) (*batches, *member) {
	b := &batches{world: w, began: time.Now()}
	batch.Handler = func(_ context.Context, messages []*consumer.Message) error {
		var numbers []int
		for _, m := range messages {
			numbers = append(numbers, number(m))
		}
		w.mu.Lock()
		b.seen = append(b.seen, fmt.Sprint(time.Since(b.began).Truncate(time.Second), numbers))
		w.mu.Unlock()
		return decide(numbers)
	}
	return b, w.start(consumer.Topic{Batch: batch, Concurrency: 1, Retry: consumer.Retry{Attempts: 1}})
}

func (b *batches) expect(want ...string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(slices.Sorted(slices.Values(b.seen)), want) {
		b.Errorf("batches %q, want %q", b.seen, want)
	}
}

func TestBatchRunsWhenFullAfterItsLingerOrAtADrain(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b, m := w.startBatches(consumer.Batch{Size: 3, Linger: 5 * time.Second}, func([]int) error { return nil })
		w.send("a", "b", "c", "d")
		time.Sleep(2 * time.Second)
		w.send("e")
		time.Sleep(5 * time.Second)
		w.send("f")
		time.Sleep(time.Second)
		if summary, took, err := m.stop(time.Minute); err != nil || took != 0 || summary.Finished != 1 {
			w.Errorf("took %v: %+v, %v", took, summary, err)
		}
		b.expect("0s [0 1 2]", "5s [3 4]", "8s [5]")
		w.settle()
	})
}

func TestBatchGivesEachMessageItsOutcomeInKeyOrder(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a", "b", "c", "a", "b", "c")
		b, _ := w.startBatches(consumer.Batch{}, func(numbers []int) error {
			if len(numbers) == 3 {
				return consumer.BatchErrors{nil, ack.Postpone(5*time.Second, errors.New("later")), ack.Postpone(7*time.Second, nil)}
			}
			if numbers[0] == 2 {
				return consumer.BatchErrors{errors.New("bad")}
			}
			return nil
		})
		if got := w.settle(); len(got.DeadLettered) != 1 || got.DeadLettered[0].Offset != 2 {
			w.Errorf("outcomes %+v", got)
		}
		b.expect("0s [0 1 2]", "0s [3]", "5s [1]", "5s [4]", "7s [2]", "7s [5]")
	})
}

func TestOneErrorForAWholeBatchBlamesOnlyWhatFailsAlone(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":       func() error { return errors.New("bad") },
		"dead letter": func() error { return ack.DeadLetter(errors.New("bad")) },
		"panic":       func() error { panic("oops") },
		"miscount":    func() error { return make(consumer.BatchErrors, 99) },
	} {
		inWorld(t, 1, func(w *world) {
			w.send(distinctKeys(10)...)
			w.startBatches(consumer.Batch{}, func(numbers []int) error {
				if slices.Contains(numbers, 4) {
					return fail()
				}
				return nil
			})
			if got := w.settle(); len(got.Acked) != 9 || got.DeadLettered[0].Offset != 4 {
				w.Errorf("%s: outcomes %+v", name, got)
			}
		})
	}
}
