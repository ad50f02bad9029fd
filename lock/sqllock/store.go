// Package sqllock keeps leases in PostgreSQL, MySQL, MariaDB or SQLite, and lets
// a transaction check that its lease, from any store, is still the newest.
package sqllock

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/lock"
)

//go:embed schema
var migrations embed.FS

var schema = sqldb.Schema{
	Files: migrations, VersionTable: "lastcall_lock_version",
	Probe: "SELECT l.note, f.token FROM lastcall_leases l, lastcall_fences f WHERE 1 = 0",
}

// Schema returns the statements that create the tables, for a database/sql driver name.
func Schema(driver string) (string, error) { return schema.Text(driver) }

// Store is a [lock.Store] in a database. No lease operation opens a
// transaction, so a process that freezes in one blocks nobody.
type Store struct {
	db     sqldb.DB
	raises atomic.Int64
}

var _ lock.Store = (*Store)(nil)

// Open creates or upgrades the tables if need be. The caller keeps db, and closes it after the last lease.
func Open(ctx context.Context, db *sqlx.DB) (*Store, error) {
	opened, err := schema.Open(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("sqllock: %w", err)
	}
	return &Store{db: opened}, nil
}

func (s *Store) change(ctx context.Context, statement string, args ...any) (int64, error) {
	return s.db.Change(ctx, s.db.Dialect.SQL(statement), args...)
}

// Acquire implements [lock.Store].
func (s *Store) Acquire(ctx context.Context, name, holder string, ttl time.Duration) (lock.Grant, error) {
	// The first read is all that a waiter costs.
	for tried := false; ; tried = true {
		var grant lock.Grant
		var current string
		var expires, now int64
		err := s.db.Row(ctx, "SELECT holder, token, expires_at, note, {now} FROM lastcall_leases WHERE name = ?", []any{name},
			&current, &grant.Token, &expires, &grant.Note, &now)
		switch {
		case err != nil && !errors.Is(err, sql.ErrNoRows):
		case current == holder && expires > now:
			grant.Time = time.UnixMicro(now)
			// This waits for the former holder's fenced transactions, and bars later ones.
			return grant, s.db.Retry(ctx, func() error { return s.raiseFence(ctx, s.db, name, grant.Token) })
		case tried || expires > now:
			err = lock.ErrHeld
		case err != nil:
			_, err = s.change(ctx, "INSERT INTO lastcall_leases (name, holder, token, expires_at, note) VALUES (?, ?, {now}, {now} + ?, '')"+
				s.db.Dialect.Upsert("name", "note = lastcall_leases.note"), name, holder, ttl.Microseconds())
		default:
			// Tokens follow the clock, so that they go on rising after a row is swept or a backup restored.
			_, err = s.change(ctx, "UPDATE lastcall_leases SET holder = ?, token = {greatest}(token + 1, {now}), expires_at = {now} + ? WHERE name = ? AND expires_at <= {now}",
				holder, ttl.Microseconds(), name)
		}
		if err != nil {
			return lock.Grant{}, err
		}
	}
}

const whileHeld = " WHERE name = ? AND holder = ? AND expires_at > {now}"

// Renew implements [lock.Store].
func (s *Store) Renew(ctx context.Context, name, holder string, ttl time.Duration) error {
	rows, err := s.change(ctx, "UPDATE lastcall_leases SET expires_at = {now} + ?"+whileHeld, ttl.Microseconds(), name, holder)
	if err == nil && rows == 0 {
		return lock.ErrLost
	}
	return err
}

// Release implements [lock.Store].
func (s *Store) Release(ctx context.Context, name, holder string) error {
	_, err := s.change(ctx, "UPDATE lastcall_leases SET holder = '', expires_at = 0 WHERE name = ? AND holder = ?", name, holder)
	return err
}

// SwapNote implements [lock.Store].
func (s *Store) SwapNote(ctx context.Context, name, holder, previous, next string) (string, error) {
	rows, err := s.change(ctx, "UPDATE lastcall_leases SET note = ?"+whileHeld+" AND note = ?", next, name, holder, previous)
	if err != nil || rows > 0 {
		return next, err
	}
	var note string
	if err = s.db.Row(ctx, "SELECT note FROM lastcall_leases"+whileHeld, []any{name, holder}, &note); errors.Is(err, sql.ErrNoRows) {
		err = lock.ErrLost
	}
	return note, err
}

// Notes implements [lock.Store].
func (s *Store) Notes(ctx context.Context, names ...string) ([]string, time.Time, error) {
	byName := map[string]string{}
	const namesPerQuery = 10_000
	for chunk := range slices.Chunk(names, namesPerQuery) {
		query, args, err := sqlx.In("SELECT name, note FROM lastcall_leases WHERE name IN (?)", chunk)
		if err != nil {
			return nil, time.Time{}, err
		}
		var rows []struct {
			Name string `db:"name"`
			Note string `db:"note"`
		}
		if err := s.db.Retry(ctx, func() error { return s.db.SelectContext(ctx, &rows, s.db.Dialect.SQL(query), args...) }); err != nil {
			return nil, time.Time{}, err
		}
		for _, row := range rows {
			byName[row.Name] = row.Note
		}
	}
	notes := make([]string, len(names))
	for i, name := range names {
		notes[i] = byName[name]
	}
	var now int64
	err := s.db.Row(ctx, "SELECT {now}", nil, &now)
	return notes, time.UnixMicro(now), err
}
