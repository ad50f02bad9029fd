package storetest_test

import (
	"path/filepath"
	"testing"

	"github.com/jmoiron/sqlx"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/internal/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func sqlite(t *testing.T) func() *sqlx.DB {
	file := filepath.Join(t.TempDir(), "db")
	return func() *sqlx.DB {
		db := sqlx.MustOpen("sqlite", file+"?_pragma=journal_mode(wal)&_pragma=busy_timeout(50)")
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
}

func TestIdempotencyOnSQLite(t *testing.T) { storetest.Idempotency(t, sqlite) }

func TestOutboxOnSQLite(t *testing.T) { storetest.Outbox(t, sqlite) }
