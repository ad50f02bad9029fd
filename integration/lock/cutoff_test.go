package lock_test

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
)

// link is a network that, once cut, keeps connections open and delivers nothing.
type link struct{ cut atomic.Bool }

type linkWriter struct {
	link *link
	to   io.Writer
}

func (w linkWriter) Write(p []byte) (int, error) {
	if w.link.cut.Load() {
		return len(p), nil
	}
	return w.to.Write(p)
}

// to returns an address that leads to target until the test ends.
func (l *link) to(t *testing.T, target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), sqltest.Patience)
	t.Cleanup(cancel)
	context.AfterFunc(ctx, func() { listener.Close() })
	relay := func(to, from net.Conn) {
		context.AfterFunc(ctx, func() { to.Close() })
		_, _ = io.Copy(linkWriter{l, to}, from)
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			go relay(near, far)
			go relay(far, near)
		}
	}()
	return listener.Addr().String()
}

func expectCutOffHolderYields(t *testing.T, l *link, remote, direct lock.Store) {
	t.Helper()
	name := newName()
	holder, idle := acquire(t, remote, name, 3*time.Second), acquire(t, remote, newName(), long)
	l.cut.Store(true)
	// The promise is 2 s. Left to themselves, clients wait 5 s or for ever.
	start := time.Now()
	if err := idle.Release(); err == nil || time.Since(start) > 4500*time.Millisecond {
		t.Errorf("Release returned %v after %v", err, time.Since(start))
	}
	next := acquire(t, direct, name, long)
	expect(t, "the holder's context", context.Cause(holder.Context()), lock.ErrLost)
	if next.Token() <= holder.Token() {
		t.Errorf("token %d follows %d", next.Token(), holder.Token())
	}
}

func TestAHolderCutOffFromItsDatabaseYields(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		var l link
		_, direct := open(t, d)
		_, remote := open(t, d.Edit(t, func(login *sqltest.Login) { login.Addr = l.to(t, login.Addr) }))
		expectCutOffHolderYields(t, &l, remote, direct)
	})
}

func TestAHolderCutOffFromRedisYields(t *testing.T) {
	t.Parallel()
	for _, contextTimeouts := range []bool{false, true} {
		var l link
		direct := redisStore(t)
		client := redis.NewClient(&redis.Options{Addr: l.to(t, redisServer.Addr), ContextTimeoutEnabled: contextTimeouts})
		t.Cleanup(func() { _ = client.Close() })
		expectCutOffHolderYields(t, &l, redislock.New(client), direct)
	}
}
