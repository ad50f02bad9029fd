package lock_test

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

const (
	// long is a TTL under which no renewal falls within a test, so that only the store can refuse a holder.
	long = time.Hour
)

var quiet = slog.New(slog.DiscardHandler)

// open returns a store on a pool of its own, as one pod has.
func open(t *testing.T, d sqltest.Database) (*sqlx.DB, *sqllock.Store) {
	t.Helper()
	db := d.Connect(t)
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
	lease, err := newLocker(t, store, ttl).Wait(sqltest.Bounded(t), name)
	must(t, err)
	t.Cleanup(func() { _ = lease.Release() })
	return lease
}

// newName keeps tests apart on the Redis server, which they share.
func newName() string { return rand.Text() }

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
