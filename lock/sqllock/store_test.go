package sqllock

import (
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/lock/locktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func connect(t *testing.T, file string) *sqlx.DB {
	db := sqlx.MustOpen("sqlite", file)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func open(t *testing.T) *Store {
	store, err := Open(t.Context(), connect(t, filepath.Join(t.TempDir(), "db")))
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestConformance(t *testing.T) { locktest.TestStore(t, open(t)) }

func TestManyOpenAtOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "db")
	var pods sync.WaitGroup
	for range 8 {
		pods.Go(func() {
			if _, err := Open(t.Context(), connect(t, file)); err != nil {
				t.Error(err)
			}
		})
	}
	pods.Wait()
}

func TestSweepRemovesOnlyWhatIsLongUnused(t *testing.T) {
	s := open(t)
	for _, name := range []string{"unused", "held", "noted", "recent"} {
		if _, err := s.Acquire(t.Context(), name, "h", time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	s.db.MustExec("UPDATE lastcall_leases SET note = 'n' WHERE name = 'noted'")
	s.db.MustExec("UPDATE lastcall_leases SET expires_at = 0 WHERE name <> 'held'")
	s.db.MustExec("UPDATE lastcall_leases SET token = 1 WHERE name <> 'recent'")
	s.db.MustExec("UPDATE lastcall_fences SET token = 1 WHERE name <> 'recent'")
	s.sweep()
	s.sweep()
	for _, table := range []string{"lastcall_leases", "lastcall_fences"} {
		var left string
		if err := s.db.Get(&left, "SELECT group_concat(name ORDER BY name) FROM "+table); err != nil || left != "held,noted,recent" {
			t.Errorf("%s has %s, %v", table, left, err)
		}
	}
}
