package stores_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

func outside(t *testing.T, db *sqlx.DB, ttl time.Duration, handler consumer.Handler) pod {
	leases, err := sqllock.Open(sqltest.Bounded(t), db)
	must(t, err)
	locker, err := lock.New(leases, lock.Config{TTL: ttl, Logger: quiet})
	must(t, err)
	return concurrently(openStore(t, db, idempotency.Config{}).OnceOutside(locker, byKey, handler))
}

func TestADeadWorkersClaimIsTakenOver(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		var calls atomic.Int64
		live := outside(t, d.Connect(t), time.Minute, func(context.Context, *consumer.Message) error { calls.Add(1); return nil })
		remote, l := through(t, d)
		defer l.sever()
		dying := outside(t, remote.Connect(t), 3*time.Second, func(ctx context.Context, _ *consumer.Message) error {
			if err := live(ctx, events(0, 1))[0]; !ack.Decide(err).Free {
				t.Errorf("a copy that met the live claim gave %v", err)
			}
			l.cut.Store(true)
			<-ctx.Done()
			return ctx.Err()
		})
		if err := dying(sqltest.Bounded(t), events(0, 1))[0]; !ack.Decide(err).Free {
			t.Errorf("the worker that was cut off gave %v", err)
		}
		sqltest.Eventually(t, "the claim is taken over", func() bool { return live(sqltest.Bounded(t), events(0, 1))[0] == nil })
		live.deliver(t, events(0, 1))
		if calls.Load() != 1 {
			t.Errorf("%d calls, want 1", calls.Load())
		}
	})
}

func TestManyOutsideEffectsKeepFewConnections(t *testing.T) {
	const n, ttl = 200, 10 * time.Second
	for _, driver := range sqltest.Drivers {
		t.Run(driver, func(t *testing.T) {
			d, l := through(t, sqltest.New(t, driver))
			var running atomic.Int64
			over := make(chan struct{})
			db := d.Connect(t)
			db.SetMaxIdleConns(32)
			p := outside(t, db, ttl, func(ctx context.Context, _ *consumer.Message) error {
				if running.Add(1) == n {
					time.AfterFunc(ttl/3, func() { close(over) }) // by when every lease has been renewed
				}
				select {
				case <-over:
					return nil
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			})
			p.settle(t, events(0, n))
			t.Logf("%d connections at once, %d in all", l.peak.Load(), l.dialled.Load())
			if l.peak.Load() > 40 {
				t.Error("too many connections")
			}
		})
	}
}
