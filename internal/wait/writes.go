package wait

import (
	"errors"
	"sync"
	"time"
)

// closeTimeout bounds [Writes.Close] when the broker does not answer.
const closeTimeout = 5 * time.Second

// ErrClosed is the error for a write that comes after [Writes.Close].
var ErrClosed = errors.New("the publisher is closed")

// Writes counts a publisher's calls that are under way.
type Writes struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// Begin admits a write, which must then call [Writes.End].
func (w *Writes) Begin() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return ErrClosed
	}
	w.running.Add(1)
	return nil
}

// End follows a successful [Writes.Begin].
func (w *Writes) End() { w.running.Done() }

// Close admits no more, and waits for those under way. If they take too long it calls interrupt, which must end them.
func (w *Writes) Close(interrupt func()) error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	timer := time.AfterFunc(closeTimeout, interrupt)
	if w.running.Wait(); !timer.Stop() {
		return errors.New("closed the publisher with writes unconfirmed")
	}
	return nil
}
