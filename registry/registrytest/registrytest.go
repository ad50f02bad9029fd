// Package registrytest checks a [lifecycle.Registrar] against a running registry.
package registrytest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// Harness connects the suite to one registry. The instance is on 127.0.0.1.
type Harness struct {
	// Addr is the registry's TCP address. The suite puts a proxy in front of it.
	Addr string
	// New returns a registrar for the instance, which reaches the registry at addr.
	New func(t *testing.T, addr string, port int) lifecycle.Registrar
	// Listed reports whether a second client, caches included, sees the instance.
	Listed func(t *testing.T, port int) bool
}

const (
	patience = 30 * time.Second
	interval = 20 * time.Millisecond
)

// TestRegistrar checks that readers see the instance only while it can serve, and that a
// registry that hangs does not hold up the stop. It takes about three times the registrar's Staleness.
func TestRegistrar(t *testing.T, h Harness) {
	t.Run("listed only while it can serve", func(t *testing.T) {
		s := start(t, h)
		for end := time.Now().Add(s.staleness); time.Now().Before(end); time.Sleep(interval) {
			if h.Listed(t, s.port) {
				t.Fatal("listed during the warm-up")
			}
		}
		s.awaitListing(t, h)
		s.stop()
		began := time.Now()
		for listed := true; listed; time.Sleep(interval) {
			listed = h.Listed(t, s.port)
			// This also follows the first reading without the instance, so that came before the close.
			conn, err := net.Dial("tcp", s.addr)
			if err != nil {
				t.Fatalf("the listener closed before readers lost the instance: %v", err)
			}
			conn.Close()
		}
		gone := time.Since(began)
		if <-s.done; s.err != nil || h.Listed(t, s.port) {
			t.Fatalf("Run returned %v, or the instance came back", s.err)
		}
		t.Logf("gone after %v, stopped after %v", gone, time.Since(began))
	})

	t.Run("a registry that hangs", func(t *testing.T) {
		s := start(t, h)
		s.awaitListing(t, h)
		s.frozen.Store(true)
		began := time.Now()
		s.stop()
		<-s.done
		took := time.Since(began)
		if !errors.Is(s.err, lifecycle.ErrUnclean) || !strings.Contains(s.err.Error(), "did not deregister") {
			t.Errorf("Run returned %v", s.err)
		}
		// Deregistering has 2 s, which overlap the withdraw delay.
		if limit := max(s.staleness, 2*time.Second) + 1500*time.Millisecond; took > limit || !s.flushed.Load() {
			t.Errorf("the stop took %v of %v; flushed: %v", took, limit, s.flushed.Load())
		}
		t.Logf("stopped after %v", took)
	})
}

// service is a running app that warms up until warm is closed.
type service struct {
	stop            func() // as a signal would, after the preStop sleep
	addr            string
	port            int
	staleness       time.Duration
	frozen, flushed atomic.Bool
	warm, done      chan struct{}
	err             error // Run's, once done is closed
}

func start(t *testing.T, h Harness) *service {
	free := listen(t)
	s := &service{addr: free.Addr().String(), port: free.Addr().(*net.TCPAddr).Port, warm: make(chan struct{}), done: make(chan struct{})}
	registrar := h.New(t, proxy(t, h.Addr, &s.frozen), s.port)
	s.staleness = registrar.Staleness()
	// The declared PreStop covers the routers, so only the registrar sets the withdraw delay.
	app := lifecycle.New(lifecycle.Config{
		Grace: s.staleness + patience, PreStop: 5 * time.Second, StartTimeout: s.staleness + patience,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	app.Register(registrar)
	app.Add(lifecycle.HTTP(&http.Server{Addr: s.addr, ReadHeaderTimeout: patience}))
	app.Flush("last", func(context.Context) error { s.flushed.Store(true); return nil })
	app.Check(lifecycle.Check{Name: "warm-up", Run: func(ctx context.Context) error {
		defer free.Close()
		select {
		case <-s.warm:
		case <-ctx.Done():
		}
		return ctx.Err()
	}})
	var running context.Context
	running, s.stop = context.WithCancel(t.Context())
	go func() {
		defer close(s.done)
		s.err = app.Run(running)
	}()
	t.Cleanup(func() { <-s.done })
	return s
}

func (s *service) awaitListing(t *testing.T, h Harness) {
	close(s.warm)
	for timeout := time.After(s.staleness + patience); !h.Listed(t, s.port); {
		select {
		case <-s.done:
			t.Fatalf("Run returned %v", s.err)
		case <-timeout:
			t.Fatal("never listed")
		case <-time.After(interval):
		}
	}
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// proxy forwards to target. Once frozen, it keeps connections open and passes nothing on.
func proxy(t *testing.T, target string, frozen *atomic.Bool) string {
	l, ctx := listen(t), t.Context()
	pipe := func(to, from net.Conn) {
		context.AfterFunc(ctx, func() { from.Close() })
		_, _ = io.Copy(valve{to, frozen}, from) // it ends with either connection
		if !frozen.Load() {
			to.Close()
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			go pipe(client, server)
			go pipe(server, client)
		}
	}()
	return l.Addr().String()
}

type valve struct {
	to     io.Writer
	frozen *atomic.Bool
}

func (v valve) Write(p []byte) (int, error) {
	if v.frozen.Load() {
		return len(p), nil
	}
	return v.to.Write(p)
}
