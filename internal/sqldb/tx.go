package sqldb

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/internal/wait"
)

// Retry calls do again, after a short random pause, for as long as it ends in a [Conflict] and ctx lasts.
func (db DB) Retry(ctx context.Context, do func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 64*time.Millisecond) {
		if err := do(); !Conflict(err) || !wait.Sleep(ctx, pause/2+rand.N(pause)) {
			return err
		}
	}
}

const (
	// maxChanges keeps hundreds of leases that renew together from each opening a connection.
	maxChanges = 8
	// maxTurn is how long a statement counts against maxChanges.
	maxTurn = 500 * time.Millisecond
)

// Change runs one statement on its own, with [DB.Retry], and returns the number
// of rows that it changed. Only a few run at once; the rest wait.
func (db DB) Change(ctx context.Context, statement string, args ...any) (rows int64, err error) {
	select {
	case db.changes <- struct{}{}:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	// One that waits for a row lock or on a dead link must not hold up the renewals of other leases.
	leave := sync.OnceFunc(func() { <-db.changes })
	defer leave()
	defer time.AfterFunc(maxTurn, leave).Stop()
	err = db.Retry(ctx, func() error {
		rows, err = Change(ctx, db, statement, args...)
		return err
	})
	return rows, err
}

// Change runs a statement and returns the number of rows that it changed.
func Change(ctx context.Context, on sqlx.ExecerContext, statement string, args ...any) (int64, error) {
	result, err := on.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// ChangeWithoutGapLocks is [DB.Change] for deleting many rows. At MySQL's default
// isolation, that would lock the gaps between them and hold up inserts.
func (db DB) ChangeWithoutGapLocks(ctx context.Context, statement string, args ...any) (rows int64, err error) {
	if db.Dialect != MySQL {
		return db.Change(ctx, statement, args...)
	}
	err = db.Retry(ctx, func() error {
		return db.Transact(ctx, sql.LevelReadCommitted, func(tx *sqlx.Tx) error {
			rows, err = Change(ctx, tx, statement, args...)
			return err
		})
	})
	return rows, err
}

// Row reads one row, with [DB.Retry]. The query is put into the dialect.
func (db DB) Row(ctx context.Context, query string, args []any, into ...any) error {
	return db.Retry(ctx, func() error { return db.QueryRowContext(ctx, db.Dialect.SQL(query), args...).Scan(into...) })
}

// TxOptions returns the options for an isolation level.
func (db DB) TxOptions(isolation sql.IsolationLevel) *sql.TxOptions {
	if db.Dialect == SQLite { // is always serializable
		return nil
	}
	return &sql.TxOptions{Isolation: isolation}
}

// Transact commits what do writes, or rolls it back if do fails or panics.
func (db DB) Transact(ctx context.Context, isolation sql.IsolationLevel, do func(*sqlx.Tx) error) error {
	tx, err := db.BeginTxx(ctx, db.TxOptions(isolation))
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails only after a commit, or when the connection, and so the transaction, is gone.
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}
