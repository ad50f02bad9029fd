package wait

import (
	"context"
	"errors"
	"sync"
	"time"
)

// closeTimeout bounds [Writes.Close] when the broker does not answer.
const closeTimeout = 5 * time.Second

var errClosed = errors.New("the publisher is closed")

// Writes counts a publisher's calls that are under way, and ends them when it closes.
type Writes struct {
	alive context.Context
	end   context.CancelCauseFunc

	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// NewWrites returns one that is open.
func NewWrites() *Writes {
	w := new(Writes)
	w.alive, w.end = context.WithCancelCause(context.Background())
	return w
}

// Alive ends with [Writes.Interrupt], or at the end of [Writes.Close].
func (w *Writes) Alive() context.Context { return w.alive }

// Do calls write, unless Close has begun. Its context also ends with [Writes.Alive].
func (w *Writes) Do(ctx context.Context, write func(context.Context) error) error {
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return errClosed
	}
	w.running.Add(1)
	w.mu.Unlock()
	defer w.running.Done()
	ctx, release := Either(ctx, w.alive)
	defer release()
	return write(ctx)
}

// Interrupt cancels the writes under way, and any that follow.
func (w *Writes) Interrupt() { w.end(errClosed) }

// Close admits no more writes and waits for those under way. It interrupts them if they take too long.
func (w *Writes) Close() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	defer w.Interrupt()
	timer := time.AfterFunc(closeTimeout, w.Interrupt)
	if w.running.Wait(); !timer.Stop() {
		return errors.New("closed the publisher with writes unconfirmed")
	}
	return nil
}
