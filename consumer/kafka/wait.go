package kafka

import (
	"context"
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

func sleep(ctx context.Context, delay time.Duration) { signal(nil).wait(ctx, delay) }

// retrier paces a loop through failures, and logs an outage without flooding.
type retrier struct{ failures int }

// failed returns how long to wait, and whether this failure is worth a log line.
// The first few are usual when a connection was idle or a leader has moved.
func (r *retrier) failed() (delay time.Duration, report bool) {
	r.failures++
	return min(10*time.Millisecond<<min(r.failures, 7), time.Second), r.failures%30 == 4
}

func (r *retrier) succeeded() { r.failures = 0 }
