package lock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock"
)

func TestAContendersClockAndZoneDoNotEndALease(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		_, west := open(t, d.With(d.Pick("timezone=Etc/GMT%2B12", "time_zone=%27-12:00%27")))
		holder := acquire(t, west, "name", 2*time.Minute)
		ahead := time.Now().Add(time.Hour)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(ahead))
			_, east := open(t, d.With(d.Pick("timezone=Etc/GMT-13", "time_zone=%27%2B13:00%27")))
			_, err := newLocker(t, east, 2*time.Minute).Try(t.Context(), "name")
			expect(t, "Try", err, lock.ErrHeld)
			_, now, err := east.Notes(t.Context())
			if err != nil || now.Sub(holder.Grant().Time).Abs() > 2*time.Minute {
				t.Errorf("the store's time is %v in one zone and %v in the other; %v", holder.Grant().Time, now, err)
			}
		})
	})
}

// recorder notes the holder, so that a test can speak for it to the store.
type recorder struct {
	lock.Store
	holder string
}

func (r *recorder) Acquire(ctx context.Context, name, holder string, ttl time.Duration) (lock.Grant, error) {
	r.holder = holder
	return r.Store.Acquire(ctx, name, holder, ttl)
}

// supersede returns a lease that has expired in the store but not by its own
// clock, which is the worst that a freeze can do, and the next lease.
func supersede(t *testing.T, store lock.Store, name string, before func(*lock.Lease)) (former *lock.Lease, holder string, next *lock.Lease) {
	t.Helper()
	r := &recorder{Store: store}
	former = acquire(t, r, name, long)
	before(former)
	must(t, store.Renew(t.Context(), name, r.holder, time.Millisecond))
	next = acquire(t, store, name, long)
	must(t, former.Err())
	if next.Token() <= former.Token() {
		t.Fatalf("token %d follows %d", next.Token(), former.Token())
	}
	return former, r.holder, next
}

func TestTheStoreRefusesAFormerHolderThatHasNotNoticed(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, fences := open(t, d)
		inRedis := redisStore(t)
		for kind, store := range map[string]lock.Store{"SQL": fences, "Redis": inRedis} {
			t.Run(kind, func(t *testing.T) {
				name := newName()
				former, holder, next := supersede(t, store, name, func(l *lock.Lease) { must(t, fenced(t, db, fences, l)) })
				if kind == "Redis" { // The database learns of it only now.
					must(t, fenced(t, db, fences, next))
				}
				expect(t, "Fence", fenced(t, db, fences, former), lock.ErrLost)
				expect(t, "Renew", store.Renew(t.Context(), name, holder, long), lock.ErrLost)
				_, err := former.SwapNote(t.Context(), "", "late")
				expect(t, "SwapNote", err, lock.ErrLost)
				expect(t, "its context", context.Cause(former.Context()), lock.ErrLost)
				must(t, former.Release())
				_, err = newLocker(t, store, long).Try(t.Context(), name)
				expect(t, "Try after the former holder's Release", err, lock.ErrHeld)
				must(t, fenced(t, db, fences, next))
			})
		}
	})
}

func TestAHolderWithoutAConnectionIsCancelledBeforeTheNextGrant(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		_, other := open(t, d)
		db.SetMaxOpenConns(2)
		holder := acquire(t, store, "name", 3*time.Second)
		first, second := begin(t, db), begin(t, db)

		next := acquire(t, other, "name", long)
		expect(t, "the holder's context", context.Cause(holder.Context()), lock.ErrLost)
		if next.Token() <= holder.Token() {
			t.Errorf("token %d follows %d", next.Token(), holder.Token())
		}
		expect(t, "Fence", store.Fence(t.Context(), first, holder), lock.ErrLost)
		must(t, second.Rollback())
		must(t, holder.Release())
		_, err := newLocker(t, other, long).Try(t.Context(), "name")
		expect(t, "Try after the former holder's Release", err, lock.ErrHeld)
	})
}
