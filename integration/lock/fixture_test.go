package lock_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq" // Registers "postgres".
	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

const (
	// patience bounds every wait. It is far above what a loaded machine needs.
	patience = 30 * time.Second
	// long is a TTL under which no renewal falls within a test, so that only the store can refuse a holder.
	long = time.Hour
)

var quiet = slog.New(slog.DiscardHandler)

// database is one test's own, with the driver that reaches it.
type database struct {
	server      *servers.SQL
	driver, dsn string
}

func serverOf(driver string) *servers.SQL {
	if driver == "mysql" {
		return mariaDB
	}
	return postgres
}

func newDatabase(t *testing.T, driver string) database {
	t.Helper()
	dsn, err := serverOf(driver).NewDatabase(t.Context())
	must(t, err)
	return database{serverOf(driver), driver, dsn}
}

// onEachDriver runs test in parallel with others, on an empty database for each driver.
func onEachDriver(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	for _, driver := range []string{"pgx", "postgres", "mysql"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, driver))
		})
	}
}

// pick returns the text for the database's dialect.
func (d database) pick(forPostgres, forMariaDB string) string {
	if d.server == mariaDB {
		return forMariaDB
	}
	return forPostgres
}

// with adds parameters to the DSN.
func (d database) with(parameters string) database {
	d.dsn += d.pick("&", "?") + parameters
	return d
}

func (d database) connect(t *testing.T) *sqlx.DB {
	t.Helper()
	db, err := sqlx.Open(d.driver, d.dsn)
	must(t, err)
	db.SetMaxIdleConns(8) // PostgreSQL's logins are slow under the race detector.
	t.Cleanup(func() { db.Close() })
	return db
}

// open returns a store on a pool of its own, as one pod has.
func (d database) open(t *testing.T) (*sqlx.DB, *sqllock.Store) {
	t.Helper()
	db := d.connect(t)
	store, err := sqllock.Open(t.Context(), db)
	must(t, err)
	return db, store
}

func redisStore(t *testing.T) lock.Store {
	client := redis.NewClient(&redis.Options{Addr: redisServer.Addr})
	t.Cleanup(func() { client.Close() })
	return redislock.New(client)
}

func newLocker(t *testing.T, store lock.Store, ttl time.Duration) *lock.Locker {
	t.Helper()
	locker, err := lock.New(store, lock.Config{TTL: ttl, Logger: quiet})
	must(t, err)
	return locker
}

// acquire waits for a lease, which is released when the test ends.
func acquire(t *testing.T, store lock.Store, name string, ttl time.Duration) *lock.Lease {
	t.Helper()
	lease, err := newLocker(t, store, ttl).Wait(bounded(t), name)
	must(t, err)
	t.Cleanup(func() { _ = lease.Release() })
	return lease
}

// newName keeps tests apart on the Redis server, which they share.
func newName() string { return rand.Text() }

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func exec(t *testing.T, db *sqlx.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(bounded(t), statement)
	must(t, err)
}

func count(t *testing.T, db *sqlx.DB, from string) (n int) {
	t.Helper()
	must(t, db.GetContext(bounded(t), &n, "SELECT count(*) FROM "+from))
	return n
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
