package lock_test

import (
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

func begin(t *testing.T, db *sqlx.DB) *sqlx.Tx {
	t.Helper()
	return beginAt(t, db, sql.LevelDefault)
}

func beginAt(t *testing.T, db *sqlx.DB, level sql.IsolationLevel) *sqlx.Tx {
	t.Helper()
	tx, err := db.BeginTxx(sqltest.Bounded(t), &sql.TxOptions{Isolation: level})
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// fenced commits a transaction if Fence lets it.
func fenced(t *testing.T, db *sqlx.DB, store *sqllock.Store, lease *lock.Lease) error {
	t.Helper()
	tx := begin(t, db)
	if err := store.Fence(sqltest.Bounded(t), tx, lease); err != nil {
		must(t, tx.Rollback())
		return err
	}
	return tx.Commit()
}

// expectHeldUp checks that do succeeds, but only once tx has ended.
func expectHeldUp(t *testing.T, tx *sqlx.Tx, do func() error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- do() }()
	select {
	case err := <-done:
		t.Fatalf("it did not wait for the fenced transaction: %v", err)
	case <-time.After(500 * time.Millisecond):
	}
	must(t, tx.Commit())
	must(t, <-done)
}

func TestAFencedTransactionHoldsUpOnlyTheNextGrant(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		r := &recorder{Store: store}
		lease, tx := acquire(t, r, "name", long), begin(t, db)
		must(t, store.Fence(t.Context(), tx, lease))

		must(t, fenced(t, db, store, lease))
		must(t, fenced(t, db, store, acquire(t, store, "name 2", long)))
		must(t, store.Renew(sqltest.Bounded(t), "name", r.holder, time.Millisecond))
		locker, ctx := newLocker(t, store, long), sqltest.Bounded(t)
		expectHeldUp(t, tx, func() error {
			next, err := locker.Wait(ctx, "name")
			if err != nil {
				return err
			}
			return next.Release()
		})
	})
}

func TestARedisLeasesFencedTransactionHoldsUpOnlyTheNextHolders(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, fences := open(t, d)
		store := redisStore(t)
		tx := begin(t, db)
		_, _, next := supersede(t, store, newName(), func(lease *lock.Lease) {
			must(t, fenced(t, db, fences, lease)) // Only the first writes the token.
			must(t, fences.Fence(t.Context(), tx, lease))
			must(t, fenced(t, db, fences, lease))
		})
		nextTx := begin(t, db)
		expectHeldUp(t, tx, func() error { return fences.Fence(t.Context(), nextTx, next) })
	})
}

func TestAnOldSnapshotDoesNotLetAFormerHolderThrough(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, fences := open(t, d)
		inRedis := redisStore(t)
		for kind, store := range map[string]lock.Store{"SQL": fences, "Redis": inRedis} {
			t.Run(kind, func(t *testing.T) {
				tx := beginAt(t, db, sql.LevelRepeatableRead)
				former, _, next := supersede(t, store, newName(), func(*lock.Lease) {
					must(t, tx.Get(new(int), "SELECT count(*) FROM lastcall_fences"))
				})
				must(t, fenced(t, db, fences, next))
				// PostgreSQL reports a serialization failure, and the next try the loss.
				if err := fences.Fence(t.Context(), tx, former); !errors.Is(err, lock.ErrLost) && !sqldb.Conflict(err) {
					t.Fatalf("Fence: %v", err)
				}
				must(t, tx.Rollback())
				expect(t, "Fence again", fenced(t, db, fences, former), lock.ErrLost)
			})
		}
	})
}
