//go:build unix

package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/scheduler"
)

// runTime is long enough to aim a fault at, and short enough to catch up afterwards.
const runTime = 300 * time.Millisecond

// writer does the holders' work. It ignores cancellation throughout, so that
// only the database stands between a former holder and its write.
type writer struct {
	db    *sqlx.DB
	store *sqllock.Store
}

func recorded(job func(scheduler.Run) error) scheduler.Func {
	return func(_ context.Context, run scheduler.Run) error {
		e := about(record.Start, run.Lease)
		e.Wall = run.Instant.UnixNano()
		emit(e)
		return job(run)
	}
}

func (w writer) plainJob(run scheduler.Run) error {
	return w.fencedWrite(run.Lease, run.Instant.Unix(), runTime)
}

func (w writer) txJob(run scheduler.Run) error {
	err := scheduler.InTx(w.store, func(ctx context.Context, tx *sqlx.Tx, run scheduler.Run) error {
		_, err := tx.ExecContext(ctx, tx.Rebind("INSERT INTO ledger (tick, token) VALUES (?, ?)"), run.Instant.Unix(), run.Lease.Token())
		work(run.Lease, runTime)
		return err
	})(context.Background(), run)
	return reported(run.Lease, err)
}

// fencedWrite spends d inside Fence, after that has looked at the lease and
// before it asks the database. A holder frozen any earlier would refuse itself.
func (w writer) fencedWrite(lease *lock.Lease, tick int64, d time.Duration) error {
	asked := false
	slow := slowContext{context.Background(), sync.OnceFunc(func() {
		asked = true
		work(lease, d)
	})}
	tx, err := w.db.Beginx()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := w.store.Fence(slow, tx, lease); err != nil && asked {
		return reported(lease, err)
	} else if err != nil {
		return err
	}
	// The counter's row stays locked until the commit, so it numbers the writes in commit order.
	if _, err := tx.Exec(tx.Rebind("UPDATE counters SET n = n + 1 WHERE name = ?"), lease.Name()); err != nil {
		return err
	}
	var n int64
	if err := tx.Get(&n, tx.Rebind("SELECT n FROM counters WHERE name = ?"), lease.Name()); err != nil {
		return err
	}
	if _, err := tx.Exec(tx.Rebind("INSERT INTO fenced (name, n, tick, token) VALUES (?, ?, ?, ?)"), lease.Name(), n, tick, lease.Token()); err != nil {
		return err
	}
	return reported(lease, tx.Commit())
}

// slowContext delays the first query that uses it: database/sql calls Done before it sends anything.
type slowContext struct {
	context.Context
	delay func()
}

func (c slowContext) Done() <-chan struct{} {
	c.delay()
	return c.Context.Done()
}

// work takes d, and records the moments at which the lease is valid.
func work(lease *lock.Lease, d time.Duration) {
	emit(about(record.Working, lease))
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		// The time is read first: a lease that is valid now was valid then.
		if e := about(record.Valid, lease); lease.Err() == nil {
			emit(e)
		}
	}
}

// reported records how a transaction ended, and returns err.
func reported(lease *lock.Lease, err error) error {
	if err == nil {
		emit(about(record.Wrote, lease))
	} else if errors.Is(err, lock.ErrLost) {
		emit(about(record.Refused, lease))
	}
	return err
}

func about(kind record.Kind, lease *lock.Lease) record.Event {
	return record.Event{Kind: kind, Name: lease.Name(), Token: lease.Token(), At: record.Now()}
}
