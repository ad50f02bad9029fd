// Package storetest has the suites that the idempotency store and the outbox
// pass on every database: on SQLite in the quick tests, and on the servers in integration/.
package storetest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
)

// Database makes an empty database, and returns a function that opens a new pool on it, as a pod would.
type Database func(t *testing.T) (connect func() *sqlx.DB)

// trial is one test on a database of its own.
type trial struct {
	*testing.T
	connect func() *sqlx.DB
	db      *sqlx.DB
}

func newTrial(t *testing.T, database Database) *trial {
	connect := database(t)
	return &trial{t, connect, connect()}
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// count returns -1 if the query fails, as it may on a busy SQLite.
func (t *trial) count(table string) int {
	n := -1
	_ = t.db.Get(&n, "SELECT count(*) FROM "+table)
	return n
}

func (t *trial) eventually(what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}
