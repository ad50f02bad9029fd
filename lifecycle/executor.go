package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/safetext"
)

// ErrStopped is the error of [Executor.Go] once the executor's own phase of the stop has begun.
var ErrStopped = errors.New("lifecycle: the executor has stopped")

// Executor runs background tasks, a bounded number at once. It takes them until
// all handlers, jobs and requests have ended, and the stop then waits for them.
// They live in memory only: what must survive SIGKILL belongs in the outbox.
type Executor struct {
	name   string
	logger *slog.Logger
	slots  chan struct{}
	tasks  *inFlight
	// door is held while a task is let in, and by the stop while it closes.
	door    sync.RWMutex
	closed  bool
	refused atomic.Int64
}

// NewExecutor adds an executor that runs at most size tasks at once. It panics unless size is positive.
// It stops in its turn among those of [App.Executor].
func (a *App) NewExecutor(name string, size int) *Executor {
	if size < 1 {
		panic(fmt.Sprintf("lifecycle: executor %q has size %d; it must be positive", name, size))
	}
	e := &Executor{name: "executor " + name, logger: a.logger, slots: make(chan struct{}, size), tasks: newInFlight()}
	a.wire(func() { a.executors = append(a.executors, hook{name: e.name, executor: e}) })
	return e
}

// Go starts task, and waits for room while the executor is full. ctx bounds only
// that wait. The task's context has ctx's values, and is cancelled only by the
// drain deadline. Its error or panic is logged.
func (e *Executor) Go(ctx context.Context, task func(context.Context) error) error {
	if err := e.takeSlot(ctx); err != nil {
		return err
	}
	e.door.RLock()
	defer e.door.RUnlock()
	if e.closed {
		<-e.slots
		return e.refuse()
	}
	ctx, end := e.tasks.begin(context.WithoutCancel(ctx))
	go func() {
		defer func() { <-e.slots }()
		defer end()
		if err := guard.Call(func() error { return task(ctx) }); err != nil && ctx.Err() == nil {
			e.logger.Error("task failed", "component", e.name, "error", safetext.Error(err, maxErrorText), guard.Stack(err))
		}
	}()
	return nil
}

func (e *Executor) takeSlot(ctx context.Context) error {
	select {
	case e.slots <- struct{}{}: // without a wait, so ctx has no say
		return nil
	default:
	}
	select {
	case e.slots <- struct{}{}:
		return nil
	case <-e.tasks.draining:
		return e.refuse()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// refuse notes a task that came too late. Its caller may be another task, whose error nobody sees.
func (e *Executor) refuse() error {
	e.refused.Add(1)
	return ErrStopped
}

func (e *Executor) stop(work, settle context.Context) Summary {
	e.door.Lock()
	e.closed = true
	e.door.Unlock()
	summary := e.tasks.drain(settle, "task", func() { e.tasks.await(work) }, func() {})
	summary.Interrupted = append(summary.Interrupted, pieces("refused task", int(e.refused.Load()))...)
	return summary
}
