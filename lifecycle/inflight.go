package lifecycle

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/wait"
)

// ErrDrainDeadline is the cause with which a stop or a revoke that can wait no longer cancels a handler, job, request or task.
var ErrDrainDeadline = errors.New("the drain deadline was reached")

// Draining returns a channel that is closed once the server, executor or partition
// that runs ctx's request, task or handler has begun to drain. A WebSocket, event stream
// or other long work should then end. For any other context, a job's too, the channel is nil.
func Draining(ctx context.Context) <-chan struct{} { return drain.Begun(ctx) }

// counter counts what is open, and can be waited on.
type counter struct {
	mu     sync.Mutex
	open   int
	closed int           // ever
	none   chan struct{} // closed when open falls to zero
}

func (c *counter) add() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open++; c.open == 1 {
		c.none = make(chan struct{})
	}
}

func (c *counter) done() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed++
	if c.open--; c.open == 0 {
		close(c.none)
	}
}

func (c *counter) read() (open, closed int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open, c.closed
}

// await returns when nothing is open, or limit ends.
func (c *counter) await(limit context.Context) {
	c.mu.Lock()
	none := c.none
	c.mu.Unlock()
	if none != nil {
		select {
		case <-none:
		case <-limit.Done():
		}
	}
}

// inFlight is the running work of a server or an executor.
type inFlight struct {
	counter
	draining chan struct{}
	cutOff   context.Context
	cut      context.CancelCauseFunc
}

func newInFlight() *inFlight {
	f := &inFlight{draining: make(chan struct{})}
	f.cutOff, f.cut = context.WithCancelCause(context.Background())
	return f
}

func (f *inFlight) begin(ctx context.Context) (_ context.Context, end func()) {
	f.add()
	ctx, release := wait.Either(drain.With(ctx, f.draining), f.cutOff)
	return ctx, func() {
		release()
		f.done()
	}
}

// drain tells the work, calls finish to wait for it, and interrupts what is then left. kind names one piece of it.
func (f *inFlight) drain(settle context.Context, kind string, finish, interrupt func()) Summary {
	_, before := f.read()
	close(f.draining)
	finish()
	left, ended := f.read()
	f.cut(ErrDrainDeadline)
	interrupt()
	f.await(settle)
	abandoned, _ := f.read()
	return Summary{
		Finished: ended - before, Committed: true,
		Interrupted: pieces(kind, left-abandoned), Abandoned: pieces(kind, abandoned),
	}
}

func pieces(kind string, n int) []Work {
	if n <= 0 {
		return nil
	}
	return slices.Repeat([]Work{{Job: kind}}, n)
}
