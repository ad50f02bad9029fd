package lock_test

import (
	"slices"
	"testing"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
)

func TestOnlyNamesUnusedForADayAreSwept(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		db, store := open(t, d)
		for _, name := range []string{"unused", "held", "job", "recent"} {
			lease := acquire(t, store, name, long)
			if name == "job" {
				_, err := lease.SwapNote(t.Context(), "", "progress")
				must(t, err)
			}
			if name != "held" {
				must(t, lease.Release())
			}
		}
		sqltest.Exec(t, db, "UPDATE lastcall_leases SET token = 1 WHERE name <> 'recent'")
		sqltest.Exec(t, db, "UPDATE lastcall_fences SET token = 1 WHERE name <> 'recent'")
		sqltest.Exec(t, db, "INSERT INTO lastcall_fences VALUES ('from Redis', 1)")

		sqltest.Eventually(t, "the old rows are gone", func() bool {
			for range 100 {
				_, err := store.Acquire(t.Context(), "traffic", "holder", long)
				must(t, err)
			}
			return sqltest.Count(t, db, "lastcall_fences WHERE name IN ('unused', 'from Redis')") == 0
		})
		for _, table := range []string{"lastcall_leases", "lastcall_fences"} {
			var names []string
			must(t, db.Select(&names, "SELECT name FROM "+table+" ORDER BY name"))
			if want := []string{"held", "job", "recent", "traffic"}; !slices.Equal(names, want) {
				t.Errorf("%s has %q, want %q", table, names, want)
			}
		}
	})
}
