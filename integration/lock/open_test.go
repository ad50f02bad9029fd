package lock_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/lock/sqllock"
)

func TestTenPodsOpenAnEmptyDatabaseAtOnce(t *testing.T) {
	t.Parallel()
	// One database at a time stays within the servers' limits on connections.
	for _, driver := range []string{"pgx", "postgres", "mysql"} {
		for _, limit := range []int{0, 1} {
			t.Run(fmt.Sprintf("%s MaxOpenConns %d", driver, limit), func(t *testing.T) {
				d, ctx, start := sqltest.New(t, driver), sqltest.Bounded(t), make(chan struct{})
				var pods sync.WaitGroup
				defer pods.Wait()
				defer close(start)
				for range 10 {
					db := d.Connect(t)
					db.SetMaxOpenConns(limit)
					must(t, db.PingContext(ctx))
					pods.Go(func() {
						<-start
						store, err := sqllock.Open(ctx, db)
						if err == nil {
							_, err = store.Acquire(ctx, newName(), "holder", long)
						}
						if err != nil {
							t.Error(err)
						}
					})
				}
			})
		}
	}
}

func TestAUserWithoutDDLRightsNeedsTheSchemaApplied(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		admin := d.With(d.Pick("", "multiStatements=true")).Connect(t)
		user, password := "u"+strings.ToLower(rand.Text()), rand.Text()
		sqltest.Exec(t, admin, fmt.Sprintf(d.Pick(
			"CREATE USER %[1]s PASSWORD '%[2]s'; ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO %[1]s",
			"CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT, INSERT, UPDATE, DELETE ON * TO %[1]s"), user, password))
		restricted := d.Edit(t, func(l *sqltest.Login) { l.User, l.Password = user, password })
		expectOpenFails(t, restricted, password, "apply the package's Schema", "denied")

		statements, err := sqllock.Schema(d.Driver)
		must(t, err)
		sqltest.Exec(t, admin, statements)
		db, store := open(t, restricted)
		locktest.TestStore(t, store)
		must(t, store.Fence(t.Context(), begin(t, db), acquire(t, store, "name", long)))
	})
}

func TestOpenExplainsABadConnectionWithoutThePassword(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		password := rand.Text()
		d = d.Edit(t, func(l *sqltest.Login) { l.Password = password })
		expectOpenFails(t, d, password, "cannot reach the database", d.Pick("password authentication failed", "Access denied"))

		// The near end of a connection keeps its port from others, and accepts nobody.
		conn, err := net.Dial("tcp", redisServer.Addr)
		must(t, err)
		defer conn.Close()
		closed := conn.LocalAddr().String()
		expectOpenFails(t, d.Edit(t, func(l *sqltest.Login) { l.Addr = closed }), password, "cannot reach the database", closed, "refused")
	})
}

func expectOpenFails(t *testing.T, d sqltest.Database, password string, phrases ...string) {
	t.Helper()
	_, err := sqllock.Open(sqltest.Bounded(t), d.Connect(t))
	text := fmt.Sprintf("%+v", err)
	t.Log(text)
	if strings.Contains(text, password) {
		t.Error("the error has the password")
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("the error lacks %q", phrase)
		}
	}
}
