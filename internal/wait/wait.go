// Package wait has the pauses, back-offs and waits that the other packages share.
package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep pauses for d. It reports false, at once, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Backoff returns the pause after the given number of failures. It doubles from
// first up to limit, and up to a quarter is added at random.
func Backoff(first, limit time.Duration, failures int) time.Duration {
	d := first
	for ; failures > 1 && d < limit; failures-- {
		d += min(d, limit-d)
	}
	return max(d, d+rand.N(d/4+1)) // the sum can overflow
}

// Either returns a child of ctx that also ends with other, and then has its cause.
func Either(ctx, other context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
