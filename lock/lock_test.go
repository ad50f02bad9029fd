package lock_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/locktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMemoryStoreConforms(t *testing.T) { locktest.TestStore(t, new(locktest.Store)) }

const ttl = 3 * time.Second

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newLocker(store lock.Store) *lock.Locker {
	return must(lock.New(store, lock.Config{TTL: ttl, Logger: slog.New(slog.DiscardHandler)}))
}

// unreliable is one process's way to the store. Its renewals take effect at
// once, but their answers are late, or they never arrive.
type unreliable struct {
	lock.Store
	late time.Duration
	cut  atomic.Bool
}

func (u *unreliable) Renew(ctx context.Context, name, holder string, ttl time.Duration) error {
	if u.cut.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	defer time.Sleep(u.late)
	return u.Store.Renew(ctx, name, holder, ttl)
}

func TestLeaseRenewsItselfUntilReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(locktest.Store)
		locker := newLocker(store)
		ctx, stop := context.WithCancel(t.Context())
		first := must(locker.Try(ctx, "a"))
		stop()
		time.Sleep(time.Hour)
		store.Fail(errors.New("a short outage"))
		time.Sleep(ttl/2 - time.Millisecond) // from the worst moment, just as a renewal is due
		store.Fail(nil)
		time.Sleep(time.Hour)
		if _, err := locker.Try(t.Context(), "a"); !errors.Is(err, lock.ErrHeld) || first.Err() != nil {
			t.Fatalf("Try gave %v while the lease says %v", err, first.Err())
		}

		time.AfterFunc(time.Minute, func() { _ = first.Release() })
		began := time.Now()
		second := must(locker.Wait(t.Context(), "a"))
		defer second.Release() //nolint:errcheck // The memory store does not fail.
		if waited := time.Since(began); waited > time.Minute+50*time.Millisecond || second.Token() <= first.Token() || !errors.Is(first.Err(), lock.ErrReleased) {
			t.Errorf("waited %v for token %d after %d (%v)", waited, second.Token(), first.Token(), first.Err())
		}
	})
}

func TestHolderIsCancelledBeforeAnyoneElseAcquires(t *testing.T) {
	for _, late := range []time.Duration{0, 900 * time.Millisecond, 2 * ttl} {
		synctest.Test(t, func(t *testing.T) {
			store := new(locktest.Store)
			path := &unreliable{Store: store, late: late}
			first := must(newLocker(path).Try(t.Context(), "a"))
			time.AfterFunc(time.Minute, func() { path.cut.Store(true) })
			second := must(newLocker(store).Wait(t.Context(), "a"))
			if cause := context.Cause(first.Context()); !errors.Is(cause, lock.ErrLost) {
				t.Errorf("answers %v late: the first holder's context has the cause %v", late, cause)
			}
			_ = first.Release()
			if _, err := newLocker(store).Try(t.Context(), "a"); !errors.Is(err, lock.ErrHeld) {
				t.Errorf("the former holder's release freed the name: %v", err)
			}
			_ = second.Release()
			time.Sleep(2 * ttl)
		})
	}
}

func TestDoReleasesWhenWorkHasReturnedAndNotBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locker := newLocker(new(locktest.Store))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := locker.Do(ctx, "a", func(ctx context.Context, _ *lock.Lease) error {
			<-ctx.Done()
			time.Sleep(10 * ttl)
			_, err := locker.Try(t.Context(), "a")
			return err
		})
		if !errors.Is(err, lock.ErrHeld) {
			t.Errorf("while the work ran, Try gave %v", err)
		}
		_ = must(locker.Try(t.Context(), "a")).Release()
	})
}

func TestDoReportsALostLeaseThoughWorkSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(locktest.Store)
		err := newLocker(store).Do(t.Context(), "a", func(ctx context.Context, _ *lock.Lease) error {
			store.Fail(errors.New("down"))
			<-ctx.Done()
			return nil
		})
		if !errors.Is(err, lock.ErrLost) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWaitNamesWhatKeptItWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, down := new(locktest.Store), errors.New("down")
		store.Fail(down)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := newLocker(store).Wait(ctx, "a"); !errors.Is(err, down) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestNamesThatAStoreWouldAlterAreRefused(t *testing.T) {
	for _, name := range []string{"", "a\x00", "\xff", strings.Repeat("x", 256)} {
		if _, err := newLocker(new(locktest.Store)).Wait(t.Context(), name); err == nil || !strings.Contains(err.Error(), "255 bytes") {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestOneLeaderAtATimeThroughStopsAndPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locker := newLocker(new(locktest.Store))
		var working, terms atomic.Int32
		work := func(ctx context.Context, _ *lock.Lease) error {
			defer working.Add(-1)
			if working.Add(1) > 1 {
				t.Error("two leaders")
			}
			if terms.Add(1) == 2 {
				panic("oops")
			}
			<-ctx.Done()
			time.Sleep(2 * ttl) // winding down
			return ctx.Err()
		}
		results := make(chan error)
		for replica := range 3 {
			time.Sleep(time.Second)
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(replica+1)*time.Minute)
				defer cancel()
				results <- locker.Elect("relay", work).Run(ctx)
			}()
		}
		for stopped := range 3 {
			if err := <-results; err != nil {
				t.Error(err)
			}
			if time.Sleep(2 * time.Second); stopped < 2 && working.Load() != 1 {
				t.Errorf("no leader after %d stops", stopped+1)
			}
		}
	})
}

func TestStuckLeaderIsReportedAndKeepsItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locker, release := newLocker(new(locktest.Store)), make(chan struct{})
		defer close(release)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := locker.Elect("relay", func(context.Context, *lock.Lease) error { <-release; return nil }).Run(ctx)
		if !errors.Is(err, lifecycle.ErrUnclean) || !strings.Contains(err.Error(), `abandoned "relay"`) {
			t.Errorf("got %v", err)
		}
		if _, err := locker.Try(t.Context(), "relay"); !errors.Is(err, lock.ErrHeld) {
			t.Errorf("Try gave %v", err)
		}
	})
}

func TestLeaderThatFailsWhileStoppingFailsTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		unflushed := errors.New("unflushed")
		err := newLocker(new(locktest.Store)).Elect("relay", func(ctx context.Context, _ *lock.Lease) error {
			<-ctx.Done()
			return errors.Join(ctx.Err(), unflushed)
		}).Run(ctx)
		if !errors.Is(err, unflushed) {
			t.Errorf("got %v", err)
		}
	})
}
