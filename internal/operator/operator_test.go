package operator_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
)

// failingAgain is one dead-letter topic to which each replay returns at once.
type failingAgain struct {
	operator.Admin
	letters []consumer.Message
}

func (f *failingAgain) add(value []byte) {
	f.letters = append(f.letters, consumer.Message{Offset: int64(len(f.letters)), Value: value})
}

func (f *failingAgain) Partitions(_ context.Context, topic string) ([]operator.Partition, error) {
	return []operator.Partition{{Topic: topic, Name: "0", End: int64(len(f.letters))}}, nil
}

func (f *failingAgain) Read(_ context.Context, _ operator.Partition, offset int64) ([]consumer.Message, int64, error) {
	next := min(offset+7, int64(len(f.letters)))
	return f.letters[offset:next], next, nil
}

func (*failingAgain) Replayed(context.Context, operator.Target, bool, func([]byte)) error { return nil }

func (f *failingAgain) Redeliver(_ context.Context, _ operator.Target, copies []consumer.Message) error {
	for _, m := range copies {
		if len(m.Value) > 1<<20 {
			return consumer.ErrTooLarge
		}
		f.add(m.Value)
	}
	return nil
}

func TestReplayEndsAndPassesOverALetterThatCannotFit(t *testing.T) {
	admin := new(failingAgain)
	for range 1200 {
		admin.add(nil)
	}
	admin.letters[600].Value = make([]byte, 2<<20)
	var failed string
	got, err := operator.Replay{
		Selection: operator.Selection{Topics: []string{"orders.dlq"}}, Assume: operator.Target{Topic: "orders", Group: "billing"},
		Failed: func(l *operator.Letter, _ error) { failed = l.ID },
	}.Run(t.Context(), admin)
	if err != nil || got != (operator.Outcome{Replayed: 1199, Failed: 1}) || failed != "0@600" {
		t.Errorf("%+v, with %q failed: %v", got, failed, err)
	}
}

func TestTallyIsBounded(t *testing.T) {
	var tally operator.Tally
	for i := range 5000 {
		tally.Add(&operator.Letter{Error: fmt.Sprint("no row ", i/100, "/", i%100)})
	}
	if errs := tally.Errors(); len(errs) != 1001 || errs[0] != (operator.ErrorCount{Count: 4000, Error: "(other errors)"}) {
		t.Errorf("%d kinds, first %v", len(errs), errs[0])
	}
}
