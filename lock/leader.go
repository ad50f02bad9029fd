package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/telemetry"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
)

// ErrStopping is the cause with which a stop cancels a leader's work.
var ErrStopping = errors.New("the leader is stopping")

// Leader runs work on one replica at a time. Add it to a [lifecycle.App], or
// call [Leader.Run]. It runs once.
type Leader struct {
	locker *Locker
	name   string
	work   func(context.Context, *Lease) error

	started, leading atomic.Bool
	resign           context.CancelCauseFunc
	done             chan struct{}
	failure          error // of the work that a stop ended; read after done
}

// Elect returns this replica's candidate for the name. Whenever it holds the
// lease it calls work, which should run until its context ends: that happens
// when the lease is lost or a stop begins. If work returns or panics before
// then, the lease is released and the replica stands again after a second.
func (l *Locker) Elect(name string, work func(context.Context, *Lease) error) *Leader {
	return &Leader{locker: l, name: name, work: work, done: make(chan struct{})}
}

// Leading reports whether this replica's work is running.
func (l *Leader) Leading() bool { return l.leading.Load() }

// Run stands for election until ctx ends, and then gives work 20 s to return.
func (l *Leader) Run(ctx context.Context) error {
	return lifecycle.RunAlone(ctx, l, 20*time.Second, l.locker.logger)
}

// Name implements [lifecycle.Component].
func (l *Leader) Name() string { return fmt.Sprintf("leader %q", l.name) }

// Start implements [lifecycle.Component].
func (l *Leader) Start(starting context.Context, _ func(error)) error {
	switch err := CheckName(l.name); {
	case err != nil:
		return err
	case l.work == nil:
		return errors.New("its work is nil")
	case l.started.Swap(true):
		return errors.New("already run; make another with Elect")
	}
	telemetry.From(starting).Add(telemetry.LeasesLost, 0)
	ctx, resign := context.WithCancelCause(context.WithoutCancel(starting))
	l.resign = resign
	if drill.Suspends(l.Name(), l.locker.logger) {
		close(l.done)
		return nil
	}
	go l.campaign(ctx)
	return nil
}

func (l *Leader) campaign(ctx context.Context) {
	defer close(l.done)
	const pollInterval = 200 * time.Millisecond
	logger := l.locker.logger.With("lock", l.name)
	for {
		lease, err := l.locker.poll(ctx, l.name, pollInterval)
		if err != nil {
			return
		}
		logger.Info("elected leader", "token", lease.Token())
		err = lease.run(ctx, func(ctx context.Context, lease *Lease) error {
			l.leading.Store(true)
			defer l.leading.Store(false)
			return <-guard.Go(func() error { return l.work(ctx, lease) })
		})
		switch {
		case err == nil || ctx.Err() != nil && onlyCancellation(err):
		case ctx.Err() != nil:
			l.failure = err
		default:
			logger.Error("the leader's work failed", "error", err, guard.Stack(err))
		}
		if !wait.Sleep(ctx, time.Second) {
			return
		}
	}
}

// onlyCancellation reports whether err says no more than that the work was told to stop.
func onlyCancellation(err error) bool {
	if joined, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !onlyCancellation(err) })
	}
	return errors.Is(err, context.Canceled) || errors.Is(err, ErrStopping)
}

// Stop implements [lifecycle.Component]. Work that does not return keeps its
// lease until it does, or the process exits.
func (l *Leader) Stop(b lifecycle.Budget) (lifecycle.Summary, error) {
	l.resign(ErrStopping)
	select {
	case <-l.done:
		return lifecycle.Summary{Committed: true}, l.failure
	case <-b.Leave.Done():
	}
	summary := lifecycle.Summary{Committed: true}
	if l.Leading() {
		summary.Abandoned = []lifecycle.Work{{Job: l.name}}
	}
	return summary, nil
}
