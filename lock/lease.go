package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/telemetry"
	"github.com/lastcall/lastcall/internal/wait"
)

// Lease is one grant of a name. It renews itself, through a stop too, until it
// is released or lost. It is safe for concurrent use.
type Lease struct {
	locker *Locker
	name   string
	holder string
	grant  Grant
	ctx    context.Context
	cancel context.CancelCauseFunc
	// failing is set while renewals fail, so that an outage is logged once.
	failing atomic.Bool

	mu sync.Mutex
	// trustedUntil counts from when the last granted request was sent, so it
	// falls before the store's expiry however long the request took.
	trustedUntil    time.Time
	expiry, renewal *time.Timer
}

// trusted leaves a fifth of the TTL for the holder to stop, and for clocks that run at different rates.
func trusted(ttl time.Duration) time.Duration { return ttl - ttl/5 }

func newLease(ctx context.Context, locker *Locker, name, holder string, grant Grant, sent time.Time) *Lease {
	l := &Lease{locker: locker, name: name, holder: holder, grant: grant, trustedUntil: sent.Add(trusted(locker.ttl))}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry = time.AfterFunc(time.Until(l.trustedUntil), func() { _ = l.Err() })
	l.renewal = time.AfterFunc(time.Until(sent.Add(locker.ttl/4)), l.renew)
	return l
}

// Name returns the name that is held.
func (l *Lease) Name() string { return l.name }

// Token returns the fencing token, which is higher than that of any earlier grant of the name.
func (l *Lease) Token() int64 { return l.grant.Token }

// Grant returns the store's answer to the acquisition, with the name's note and the store's time as they were then.
func (l *Lease) Grant() Grant { return l.grant }

// Context ends with the lease, before the store lets anyone else acquire the
// name. Its cause matches [ErrLost] or [ErrReleased].
func (l *Lease) Context() context.Context { return l.ctx }

// Err is nil while the lease holds, and otherwise the cause of its context. It
// reads the clock, so it is right straight after a freeze too.
func (l *Lease) Err() error {
	l.mu.Lock()
	overdue := !time.Now().Before(l.trustedUntil)
	l.mu.Unlock()
	if overdue {
		l.lose(fmt.Errorf("%w: it was not renewed in time", ErrLost))
	}
	return context.Cause(l.ctx)
}

func (l *Lease) lose(reason error) {
	if l.end(fmt.Errorf("lock %q: %w", l.name, reason)) {
		telemetry.From(l.ctx).Add(telemetry.LeasesLost, 1)
		l.locker.logger.Error("another process may hold the lock now", "lock", l.name, "token", l.Token(), "error", reason)
	}
}

// end reports whether the lease was still running.
func (l *Lease) end(cause error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	running := l.ctx.Err() == nil
	l.cancel(cause)
	l.expiry.Stop()
	l.renewal.Stop()
	return running
}

func (l *Lease) renew() {
	ttl, sent := l.locker.ttl, time.Now()
	if l.Err() != nil {
		return
	}
	// The limit leaves time for a second try, on another connection.
	ctx, cancel := context.WithTimeout(l.ctx, ttl/3)
	defer cancel()
	err := wait.Tell(ctx, func() error { return l.locker.store.Renew(ctx, l.name, l.holder, ttl) })
	if errors.Is(err, ErrLost) {
		l.lose(err)
	}
	if l.Err() != nil {
		return
	}
	if wasFailing := l.failing.Swap(err != nil); err != nil && !wasFailing {
		l.locker.logger.Warn("cannot renew a lease; retrying", "lock", l.name, "error", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.ctx.Err() != nil:
	case err != nil:
		l.renewal.Reset(ttl / 20)
	default:
		l.trustedUntil = sent.Add(trusted(ttl))
		l.expiry.Reset(time.Until(l.trustedUntil))
		l.renewal.Reset(time.Until(sent.Add(ttl / 4)))
	}
}

// Release cancels the lease's context and frees the name. Call it once the work
// has stopped, after a loss too. It may be called again. If the store does not
// answer in about 2 s, it returns an error and the name is freed by the TTL.
func (l *Lease) Release() error {
	l.end(ErrReleased)
	if err := l.locker.release(l.name, l.holder); err != nil {
		return fmt.Errorf("lock %q: not released, so it will expire: %w", l.name, err)
	}
	return nil
}

// SwapNote replaces the name's note with next if it is still previous, and
// returns the note as it then stands. It is safe to repeat after an error.
func (l *Lease) SwapNote(ctx context.Context, previous, next string) (string, error) {
	note, err := wait.Ask(ctx, func() (string, error) { return l.locker.store.SwapNote(ctx, l.name, l.holder, previous, next) })
	if errors.Is(err, ErrLost) {
		l.lose(err)
	}
	if err != nil {
		return "", fmt.Errorf("lock %q: %w", l.name, err)
	}
	return note, nil
}

// run calls work under the lease and then releases it, after a panic too.
func (l *Lease) run(ctx context.Context, work func(context.Context, *Lease) error) error {
	defer func() {
		// The work is done either way, and an error would invite the caller to repeat it.
		if err := l.Release(); err != nil {
			l.locker.logger.Warn("cannot release a lease", "lock", l.name, "error", err)
		}
	}()
	ctx, release := wait.Either(ctx, l.ctx)
	defer release()
	err := work(ctx, l)
	if lost := l.Err(); errors.Is(lost, ErrLost) && !errors.Is(err, ErrLost) {
		return errors.Join(lost, err)
	}
	return err
}
