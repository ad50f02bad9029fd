package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// signal is a wake-up call that never blocks its sender.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when the signal is raised, the delay passes or ctx ends.
func (s signal) wait(ctx context.Context, delay time.Duration) {
	select {
	case <-s:
	case <-time.After(delay):
	case <-ctx.Done():
	}
}

// turn is a mutex that a context can stop waiting for.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	if ctx.Err() == nil {
		select {
		case t <- struct{}{}:
			return nil
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (t turn) give() { <-t }

// ended returns an error that matches both the context's error and its cause.
func ended(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w (%w)", cause, ctx.Err())
	}
	return context.Cause(ctx)
}

// retrier paces a loop through failures, and logs an outage without flooding.
type retrier struct{ failures int }

// failed returns how long to wait, and whether this failure is worth a log line.
// The first few are usual when a connection was idle or a leader has moved.
func (r *retrier) failed() (delay time.Duration, report bool) {
	r.failures++
	return min(10*time.Millisecond<<min(r.failures, 7), time.Second), r.failures%30 == 4
}

func (r *retrier) succeeded() { r.failures = 0 }
