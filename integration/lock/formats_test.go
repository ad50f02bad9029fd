package lock_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/lock"
)

func TestVersion1RedisKeyOpens(t *testing.T) {
	t.Parallel()
	const token = 4_000_000_000_000_000 // ahead of the clock, which a new token would follow
	client, store, name := redis.NewClient(&redis.Options{Addr: redisServer.Addr}), redisStore(t), newName()
	defer client.Close()
	must(t, client.HSet(t.Context(), "lastcall:lock:1:"+name, "holder", "old", "token", token, "expires_at", time.Now().Add(long).UnixMicro(), "note", "kept").Err())

	_, err := store.Acquire(t.Context(), name, "new", long)
	expect(t, "acquiring a held name", err, lock.ErrHeld)
	must(t, store.Release(t.Context(), name, "old"))
	if grant, err := store.Acquire(t.Context(), name, "new", long); err != nil || grant.Token != token+1 || grant.Note != "kept" {
		t.Errorf("got %+v, %v", grant, err)
	}
}
