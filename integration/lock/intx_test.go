package lock_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/scheduler"
)

// firstTick runs a job until its first tick has ended, and returns how. Later ticks do nothing.
func firstTick(t *testing.T, store lock.Store, job scheduler.Func) scheduler.Result {
	t.Helper()
	var first atomic.Int64
	s, err := scheduler.New(store, scheduler.Config{Service: newName(), TTL: long, Logger: quiet, Jobs: []scheduler.Job{{
		Name: "job", Schedule: "@every 1s", Run: func(ctx context.Context, run scheduler.Run) error {
			if first.CompareAndSwap(0, run.Instant.Unix()); first.Load() != run.Instant.Unix() {
				return nil
			}
			return job(ctx, run)
		},
	}}})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = s.Run(ctx) }) // A stop is unclean if it meets a lease that the test has ended.
	var history []scheduler.Result
	sqltest.Eventually(t, "a tick has ended", func() bool {
		status, err := s.Status(ctx)
		must(t, err)
		history = status[0].History
		return len(history) > 0
	})
	return history[len(history)-1]
}

func expectTick(t *testing.T, db *sqlx.DB, got scheduler.Result, attempts int, failure string, credits int) {
	t.Helper()
	var n int
	must(t, db.Get(&n, "SELECT n FROM accounts WHERE id = 1"))
	if n != credits || got.Attempts != attempts || !strings.Contains(got.Error, failure) || (got.Error == "") != (failure == "") {
		t.Errorf("%d credits after %+v; want %d after %d attempts with the error %q", n, got, credits, attempts, failure)
	}
}

func creditOne(_ context.Context, tx *sqlx.Tx, _ scheduler.Run) error { return credit(tx, 1) }

const endLeases = "UPDATE lastcall_leases SET expires_at = 0"

func TestInTxCommitsTheCompletionWithTheWrites(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		newAccounts(t, db)
		// Without its lease the replica can record nothing more, as if it had died on committing.
		result := firstTick(t, store, func(ctx context.Context, run scheduler.Run) error {
			err := scheduler.InTx(store, creditOne)(ctx, run)
			_, endErr := db.Exec(endLeases)
			return errors.Join(err, endErr, errors.New("died"))
		})
		expectTick(t, db, result, 1, "", 1)
	})
}

func TestInTxRollsBackAfterAnError(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		newAccounts(t, db)
		result := firstTick(t, store, scheduler.InTx(store, func(_ context.Context, tx *sqlx.Tx, _ scheduler.Run) error {
			return errors.Join(credit(tx, 1), errors.New("declined"))
		}))
		expectTick(t, db, result, 1, "declined", 0)
	})
}

func TestInTxRetriesADeadlock(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		newAccounts(t, db)
		// PostgreSQL aborts whoever looks for the deadlock first, and MariaDB whoever has written less.
		rival := begin(t, db)
		_, err := rival.Exec(d.Pick("SET LOCAL deadlock_timeout = '1h'", "INSERT INTO accounts SELECT seq, 0 FROM seq_3_to_100"))
		must(t, errors.Join(err, credit(rival, 2)))
		var calls atomic.Int64
		rivalDone := make(chan error, 1)
		result := firstTick(t, store, scheduler.InTx(store, func(_ context.Context, tx *sqlx.Tx, _ scheduler.Run) error {
			if err := credit(tx, 1); err != nil {
				return err
			}
			if calls.Add(1) == 1 {
				go func() { rivalDone <- errors.Join(credit(rival, 1), rival.Rollback()) }()
				// PostgreSQL looks only once, so the rival must be waiting by then.
				for waiting := d.Server == sqltest.MariaDB; !waiting; {
					if err := db.Get(&waiting, "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"); err != nil {
						return err
					}
				}
			}
			return credit(tx, 2)
		}))
		expectTick(t, db, result, 1, "", 1)
		if calls.Load() < 2 {
			t.Fatalf("%d calls, want a second", calls.Load())
		}
		must(t, <-rivalDone)
	})
}

func TestInTxWritesNothingUnderALeaseThatEndedUnnoticed(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		newAccounts(t, db)
		// The one credit is the takeover's.
		result := firstTick(t, store, func(ctx context.Context, run scheduler.Run) error {
			if run.Attempt > 1 {
				return scheduler.InTx(store, creditOne)(ctx, run)
			}
			_, endErr := db.Exec(endLeases)
			unnoticed := run.Lease.Err()
			err := scheduler.InTx(store, creditOne)(ctx, run)
			var n int
			readErr := db.Get(&n, "SELECT sum(n) FROM accounts")
			if unexpected := errors.Join(endErr, readErr, unnoticed); unexpected != nil || n != 0 || !errors.Is(err, lock.ErrLost) {
				t.Errorf("InTx wrote %d and returned %v; %v", n, err, unexpected)
			}
			return err
		})
		expectTick(t, db, result, 2, "", 1)
	})
}

func TestInTxRefusesALeaseFromRedis(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		newAccounts(t, db)
		inRedis := redisStore(t)
		expectTick(t, db, firstTick(t, inRedis, scheduler.InTx(store, creditOne)), 1, "not from this store", 0)
	})
}
