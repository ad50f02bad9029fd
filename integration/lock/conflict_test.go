package lock_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/internal/sqldb"
)

// newAccounts makes the rows 1 and 2 for transactions to fight over.
func newAccounts(t *testing.T, db *sqlx.DB) {
	t.Helper()
	sqltest.Exec(t, db, "CREATE TABLE accounts (id int PRIMARY KEY, n int)")
	sqltest.Exec(t, db, "INSERT INTO accounts VALUES (1, 0), (2, 0)")
}

func credit(on sqlx.Execer, id int) error {
	_, err := on.Exec(fmt.Sprintf("UPDATE accounts SET n = n + 1 WHERE id = %d", id))
	return err
}

func TestConflictsAreKnownByTheirCode(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db := d.With(d.Pick("", "lc_messages=%27de_DE%27&innodb_snapshot_isolation=ON")).Connect(t)
		newAccounts(t, db)
		check := func(what string, err error, want bool) {
			t.Helper()
			t.Logf("%s: %v", what, err)
			if err == nil || sqldb.Conflict(fmt.Errorf("wrapped: %w", err)) != want {
				t.Errorf("%s: Conflict(%v) is not %v", what, err, want)
			}
		}

		a, b, done := begin(t, db), begin(t, db), make(chan error, 1)
		must(t, errors.Join(credit(a, 1), credit(b, 2)))
		_, err := db.Exec("SELECT n FROM accounts FOR UPDATE NOWAIT")
		check("lock timeout", err, true)
		go func() { done <- credit(a, 2) }()
		check("deadlock", errors.Join(credit(b, 1), <-done), true)
		must(t, errors.Join(a.Rollback(), b.Rollback()))

		stale := beginAt(t, db, sql.LevelRepeatableRead)
		must(t, stale.Get(new(int), "SELECT sum(n) FROM accounts"))
		must(t, credit(db, 1))
		check("serialization failure", credit(stale, 1), true)
		must(t, stale.Rollback())

		_, err = db.Exec("INSERT INTO accounts VALUES (1, 0)")
		check("duplicate key", err, false)
	})
}
