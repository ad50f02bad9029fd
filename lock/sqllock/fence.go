package sqllock

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lock"
)

// Fence returns an error that matches [lock.ErrLost] unless lease is the newest
// of its name that this database has seen; roll tx back then. After nil, no newer
// holder gets past its own Fence, or acquires from this store, until tx ends.
//
// The database sees a lease of its own when it is granted, and one from another
// store, such as Redis, at that lease's first Fence. Fence may come anywhere in
// the transaction and does not hold up renewals. Last is best: a process that
// freezes after it keeps the next holder waiting until its session ends.
func (s *Store) Fence(ctx context.Context, tx *sqlx.Tx, lease *lock.Lease) error {
	if err := lease.Err(); errors.Is(err, lock.ErrLost) {
		return err
	} else if err != nil {
		return fmt.Errorf("lock %q: %w: %w", lease.Name(), lock.ErrLost, err)
	}
	newest := func(suffix string) (token int64, err error) {
		err = tx.GetContext(ctx, &token, s.db.Dialect.SQL("SELECT token FROM lastcall_fences WHERE name = ?"+suffix), lease.Name())
		if errors.Is(err, sql.ErrNoRows) {
			err = nil
		}
		return token, err
	}
	// Only a holder's first transaction writes, so that its later ones run side by side.
	token, err := newest("")
	if err == nil && token < lease.Token() {
		err = s.raiseFence(ctx, tx, lease.Name(), lease.Token())
	}
	if err == nil {
		token, err = newest(" {for share}")
	}
	switch {
	case err != nil:
		return fmt.Errorf("lock %q: %w", lease.Name(), err)
	case token != lease.Token():
		return fmt.Errorf("lock %q: %w: its token is %d, and the newest is %d", lease.Name(), lock.ErrLost, lease.Token(), token)
	}
	return nil
}

func (s *Store) raiseFence(ctx context.Context, on sqlx.ExecerContext, name string, token int64) error {
	_, err := on.ExecContext(ctx, s.db.Dialect.SQL("INSERT INTO lastcall_fences (name, token) VALUES (?, ?)"+
		s.db.Dialect.Upsert("name", "token = {greatest}(lastcall_fences.token, ?)")), name, token, token)
	if s.raises.Add(1)%raisesPerSweep == 0 {
		go s.sweep()
	}
	return err
}

// Every name leaves a row in each table. Sweeping as they are written keeps
// names that are used once, such as an order's id, from piling up.
const (
	raisesPerSweep = 100
	rowsPerSweep   = 500
	keepRows       = 24 * time.Hour
)

func (s *Store) sweep() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	old := fmt.Sprintf("token < {now} - %d", keepRows.Microseconds())
	for table, unused := range map[string]string{
		"lastcall_leases": old + " AND expires_at < {now} AND note = ''",
		"lastcall_fences": old + " AND name NOT IN (SELECT name FROM lastcall_leases WHERE " + old + ")",
	} {
		// Reading first keeps MySQL from locking what it scans. The next sweep makes up for a failure.
		var names []string
		query := fmt.Sprintf("SELECT name FROM %s WHERE %s LIMIT %d", table, unused, rowsPerSweep)
		if s.db.SelectContext(ctx, &names, s.db.Dialect.SQL(query)) != nil || len(names) == 0 {
			continue
		}
		if statement, args, err := sqlx.In("DELETE FROM "+table+" WHERE name IN (?) AND "+old, names); err == nil {
			_, _ = s.change(ctx, statement, args...)
		}
	}
}

// Transact runs do in a read-committed transaction, and up to ten times more
// after a deadlock or a lock timeout. It is for scheduler.InTx, with [Store.SwapNoteIn].
func (s *Store) Transact(ctx context.Context, do func(*sqlx.Tx) error) error {
	for conflicts := 1; ; conflicts++ {
		err := s.db.Transact(ctx, sql.LevelReadCommitted, do)
		if !sqldb.Conflict(err) || conflicts > 10 || !wait.Sleep(ctx, wait.Backoff(5*time.Millisecond, time.Second, conflicts)) {
			return err
		}
	}
}

// SwapNoteIn changes the note of a lease from this store as the last statement
// of tx. It fails unless the lease still runs and its note is still previous.
func (s *Store) SwapNoteIn(ctx context.Context, tx *sqlx.Tx, lease *lock.Lease, previous, next string) error {
	if s.db.Dialect == sqldb.Postgres {
		// A process that froze before its commit would otherwise hold the lease's row for ever.
		if _, err := tx.ExecContext(ctx, "SET LOCAL idle_in_transaction_session_timeout = '5s'"); err != nil {
			return err
		}
	}
	rows, err := sqldb.Change(ctx, tx, s.db.Dialect.SQL("UPDATE lastcall_leases SET note = ? WHERE name = ? AND token = ? AND expires_at > {now} AND note = ?"),
		next, lease.Name(), lease.Token(), previous)
	if err == nil && rows == 0 {
		err = fmt.Errorf("lock %q: %w, or is not from this store", lease.Name(), lock.ErrLost)
	}
	return err
}
