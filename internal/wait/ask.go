package wait

import (
	"context"
	"time"
)

// grace is how long a call may outlast its context. It lets a store that is
// merely busy answer, so that a release does not overtake the grant that it undoes.
const grace = 250 * time.Millisecond

// Ask calls a store, and abandons the call if it outlasts ctx. Some clients,
// such as lib/pq and by default go-redis, ignore ctx while a server is silent.
func Ask[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var answer, none T
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return answer, err
	case <-time.After(grace):
		return none, ctx.Err()
	}
}

// Tell is [Ask] for a call without an answer.
func Tell(ctx context.Context, call func() error) error {
	_, err := Ask(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return err
}
