package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock"
)

func TestARedisRestartEndsLeasesAndTokensGoOnRising(t *testing.T) {
	db, fences := open(t, sqltest.New(t, "pgx"))
	store := redisStore(t)
	name := newName()
	unaware, renewing := acquire(t, store, name, long), acquire(t, store, newName(), 8*time.Second)
	must(t, redisServer.Restart(t.Context()))

	next := acquire(t, store, name, long)
	if next.Token() <= unaware.Token() {
		t.Errorf("token %d follows %d", next.Token(), unaware.Token())
	}
	must(t, fenced(t, db, fences, next))
	expect(t, "Fence", fenced(t, db, fences, unaware), lock.ErrLost)
	sqltest.Eventually(t, "the holder learns of its loss", func() bool { return renewing.Context().Err() != nil })
	expect(t, "its context", context.Cause(renewing.Context()), lock.ErrLost)
}

func TestALeaseSurvivesADatabaseRestart(t *testing.T) {
	for _, driver := range []string{"pgx", "mysql"} {
		t.Run(driver, func(t *testing.T) {
			d := sqltest.New(t, driver)
			db, store := open(t, d)
			r := &recorder{Store: store}
			lease := acquire(t, r, "name", long)
			must(t, d.Server.Restart(t.Context()))

			sqltest.Eventually(t, "it is renewed", func() bool { return store.Renew(t.Context(), "name", r.holder, long) == nil })
			_, other := open(t, d)
			_, err := newLocker(t, other, long).Try(t.Context(), "name")
			expect(t, "Try", err, lock.ErrHeld)
			must(t, fenced(t, db, store, lease))
		})
	}
}
