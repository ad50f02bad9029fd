package service

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/wait"
)

const (
	// lateness is how long the proxy goes on using a replica that it has seen unready.
	lateness      = 2 * time.Second
	probeInterval = 50 * time.Millisecond
)

// proxy sends requests to the ready replicas in turn, over kept-alive
// connections. It never retries, and nor does net/http for a POST with a body.
type proxy struct {
	*httptest.Server
	watchers sync.WaitGroup

	mu       sync.Mutex
	backends []string
	turn     int
}

func newProxy(t *testing.T) *proxy {
	p := new(proxy)
	transport := &http.Transport{MaxIdleConnsPerHost: clients}
	p.Server = httptest.NewServer(&httputil.ReverseProxy{
		Transport: transport,
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", p.pick() },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	})
	t.Cleanup(func() {
		p.watchers.Wait()
		p.Close()
		transport.CloseIdleConnections()
	})
	return p
}

// pick returns "" if no replica is ready, which fails the request.
func (p *proxy) pick() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.backends) == 0 {
		return ""
	}
	p.turn++
	return p.backends[p.turn%len(p.backends)]
}

func (p *proxy) routesTo(r *replica) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.backends, r.addr)
}

// watch routes to r from its first passing probe until lateness after the next that fails.
func (p *proxy) watch(ctx context.Context, r *replica) {
	until := func(want bool) {
		for ctx.Err() == nil && isReady(ctx, r) != want {
			wait.Sleep(ctx, probeInterval)
		}
	}
	p.watchers.Go(func() {
		until(true)
		p.mu.Lock()
		p.backends = append(p.backends, r.addr)
		p.mu.Unlock()

		until(false)
		wait.Sleep(ctx, lateness)
		p.mu.Lock()
		p.backends = slices.DeleteFunc(p.backends, func(addr string) bool { return addr == r.addr })
		p.mu.Unlock()
	})
}

func isReady(ctx context.Context, r *replica) bool {
	return call(ctx, http.DefaultClient, http.MethodGet, "http://"+r.probeAddr+"/readyz", "") == nil
}
