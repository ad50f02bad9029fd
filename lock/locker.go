// Package lock gives named leases that one process holds at a time.
//
// A lease renews itself until it is released. If it cannot, its context is
// cancelled before the store lets anyone else acquire the name. A process that
// is frozen cannot notice that in time, so each grant also has a fencing token:
// see sqllock.Store.Fence. The file docs/locks.md states the limits.
package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lastcall/lastcall/internal/wait"
)

var (
	// ErrHeld means that another holder has the name.
	ErrHeld = errors.New("held by another")
	// ErrLost means that a lease ended without being released, so another may hold its name.
	ErrLost = errors.New("lease lost")
	// ErrReleased is the cause of a lease's context after [Lease.Release].
	ErrReleased = errors.New("lease released")
)

// Config sets up a [Locker].
type Config struct {
	// TTL is how long a dead holder keeps a name. A live one outlasts a store
	// outage of about half of it. Default: 15 s. At least 100 ms.
	TTL time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Locker acquires leases in one store. Leases are not re-entrant: a second
// acquisition in the same process competes like any other. It is safe for concurrent use.
type Locker struct {
	store  Store
	ttl    time.Duration
	logger *slog.Logger
}

// New checks the configuration. It does not use the store.
func New(store Store, config Config) (*Locker, error) {
	l := &Locker{store: store, ttl: cmp.Or(config.TTL, 15*time.Second), logger: cmp.Or(config.Logger, slog.Default())}
	switch {
	case store == nil:
		return nil, errors.New("lock: the store is nil")
	case l.ttl < 100*time.Millisecond:
		return nil, fmt.Errorf("lock: TTL is %v; it must be at least 100ms", l.ttl)
	}
	return l, nil
}

// CheckName returns an error unless name is 1 to 255 bytes of UTF-8 without NUL, which every store keeps exactly.
func CheckName(name string) error {
	if name == "" || len(name) > 255 || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		return fmt.Errorf("lock %.64q: a name must be 1 to 255 bytes of UTF-8 without NUL", name)
	}
	return nil
}

// Try acquires the name, or returns [ErrHeld]. ctx bounds only this call, but
// for up to 2 s spent undoing a grant whose answer did not come.
func (l *Locker) Try(ctx context.Context, name string) (*Lease, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	holder, sent := rand.Text(), time.Now()
	limit, cancel := context.WithTimeout(ctx, l.ttl/2)
	defer cancel()
	grant, err := ask(limit, l.store, func() (Grant, error) { return l.store.Acquire(limit, name, holder, l.ttl) })
	if err == nil && time.Since(sent) >= trusted(l.ttl) {
		err = errors.New("the grant came too late to be trusted")
	}
	if err == nil {
		return newLease(context.WithoutCancel(ctx), l, name, holder, grant, sent), nil
	}
	if !errors.Is(err, ErrHeld) {
		_ = l.release(name, holder) // it may have been granted all the same; if this fails too, it expires
	}
	return nil, fmt.Errorf("lock %q: %w", name, err)
}

// releaseTimeout is short because a lease that is not released merely expires.
const releaseTimeout = 2 * time.Second

func (l *Locker) release(name, holder string) error {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	_, err := ask(ctx, l.store, func() (any, error) { return nil, l.store.Release(ctx, name, holder) })
	return err
}

// ask makes a call whose context has a deadline.
func ask[T any](ctx context.Context, store Store, call func() (T, error)) (T, error) {
	if s, ok := store.(interface{ HeedsDeadlines() bool }); ok && s.HeedsDeadlines() {
		return call()
	}
	return wait.Ask(ctx, call)
}

// Wait acquires the name as soon as it is free, waiting out store failures too,
// until ctx ends. It asks about 20 times a second; waiters are not served in order.
func (l *Locker) Wait(ctx context.Context, name string) (*Lease, error) {
	return l.poll(ctx, name, 40*time.Millisecond)
}

func (l *Locker) poll(ctx context.Context, name string, interval time.Duration) (*Lease, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	for failures := 0; ; {
		lease, err := l.Try(ctx, name)
		switch {
		case err == nil:
			return lease, nil
		case errors.Is(err, ErrHeld):
			failures = 0
		case ctx.Err() == nil:
			if failures++; failures%30 == 1 {
				l.logger.Warn("cannot acquire a lock; retrying", "lock", name, "error", err)
			}
		}
		if !wait.Sleep(ctx, wait.Backoff(interval, time.Second, failures)) {
			return nil, fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
	}
}

// Do waits for the name, runs work while holding it, and releases it as soon as
// work has returned, and not before. work's context ends with ctx or the lease.
// If the lease was lost meanwhile, the result matches [ErrLost] whatever work returned.
func (l *Locker) Do(ctx context.Context, name string, work func(context.Context, *Lease) error) error {
	lease, err := l.Wait(ctx, name)
	if err != nil {
		return err
	}
	return lease.run(ctx, work)
}
