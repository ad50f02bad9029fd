package ack_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
)

func TestDecide(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want ack.Decision
	}{
		"nil":             {nil, ack.Decision{Outcome: ack.Acked}},
		"plain error":     {io.EOF, ack.Decision{Outcome: ack.Nacked}},
		"wrapped":         {fmt.Errorf("x: %w", ack.DeadLetter(io.EOF)), ack.Decision{Outcome: ack.DeadLettered}},
		"joined":          {errors.Join(io.EOF, ack.RetryAfter(time.Hour, io.EOF)), ack.Decision{Outcome: ack.Nacked, Delay: time.Hour}},
		"outermost wins":  {ack.Postpone(0, ack.DeadLetter(io.EOF)), ack.Decision{Outcome: ack.Nacked, Free: true}},
		"retry at once":   {ack.RetryAfter(0, io.EOF), ack.Decision{Outcome: ack.Nacked, Delay: 1}},
		"nil is no ack":   {ack.DeadLetter(nil), ack.Decision{Outcome: ack.DeadLettered}},
		"negative delays": {ack.Postpone(-time.Second, nil), ack.Decision{Outcome: ack.Nacked, Free: true}},
	} {
		if got := ack.Decide(c.err); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
	if err := ack.DeadLetter(io.EOF); !errors.Is(err, io.EOF) || err.Error() != "EOF" {
		t.Errorf("the cause is hidden in %q", err)
	}
}

func ExampleDeadLetter() {
	err := fmt.Errorf("order 7: %w", ack.DeadLetter(errors.New("unknown currency")))
	fmt.Println(ack.Decide(err).Outcome, "-", err)
	// Output: dead-letter - order 7: unknown currency
}
