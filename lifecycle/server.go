package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/guard"
)

// Server is a component that takes requests. An [App] starts it after the other
// components, and lets it serve through the withdraw delay. It then closes the
// listener, tells running requests through [Draining], and waits for them and
// for every connection, hijacked ones too. At the drain deadline it cuts them off.
type Server struct {
	protocol string
	addr     func() string
	prepare  func() error
	serve    func(net.Listener) error
	shutdown func(context.Context)

	requests     *inFlight
	listener     atomic.Pointer[listener]
	withdrawing  chan struct{}
	stopping     atomic.Bool
	firstRequest sync.Once
	onFirst      func()
}

// HTTP returns the component of a server, whose Handler it wraps at the start.
// It listens on the server's Addr, with TLS if TLSConfig is set by then.
func HTTP(server *http.Server) *Server {
	var s *Server
	var secure bool
	s = NewServer("http", "", func(l net.Listener) error {
		next := cmp.Or(server.Handler, http.Handler(http.DefaultServeMux))
		server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Clients then leave on their own. Closing an idle connection could cross their next request.
			if closed(s.withdrawing) && r.Header.Get("Upgrade") == "" {
				w.Header().Set("Connection", "close")
			}
			ctx, end := s.Track(r.Context())
			defer end()
			next.ServeHTTP(w, r.WithContext(ctx))
		})
		if secure {
			return server.ServeTLS(l, "", "")
		}
		return server.Serve(l)
	}, func(ctx context.Context) { _ = server.Shutdown(ctx) })
	s.addr = func() string { return cmp.Or(server.Addr, ":http") }
	s.prepare = func() error {
		config := server.TLSConfig
		secure = config != nil
		switch {
		case secure && server.Addr == "":
			return errors.New("it has a TLSConfig but no Addr")
		case secure && len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil:
			return errors.New("its TLSConfig has no certificate")
		}
		return nil
	}
	return s
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// NewServer adapts a server of another protocol, as package grpcserver does.
// serve runs until shutdown is called, and calls [Server.Track] for each request.
// shutdown must close idle connections, and the others as they become idle.
func NewServer(protocol, addr string, serve func(net.Listener) error, shutdown func(context.Context)) *Server {
	return &Server{
		protocol: protocol, addr: func() string { return addr }, prepare: func() error { return nil }, serve: serve, shutdown: shutdown,
		requests: newInFlight(), withdrawing: make(chan struct{}), onFirst: func() {},
	}
}

// Withdrawing is closed when the stop begins, and so before the withdraw delay.
func (s *Server) Withdrawing() <-chan struct{} { return s.withdrawing }

// Track counts a request until end is called, once. The context that it returns works with [Draining].
func (s *Server) Track(ctx context.Context) (_ context.Context, end func()) {
	s.firstRequest.Do(s.onFirst)
	return s.requests.begin(ctx)
}

// Addr returns where the server listens, or nil before its start.
func (s *Server) Addr() net.Addr {
	if l := s.listener.Load(); l != nil {
		return l.Addr()
	}
	return nil
}

// Name implements [Component].
func (s *Server) Name() string { return s.protocol + " server " + s.addr() }

// Activity implements [Observable].
func (s *Server) Activity() Activity {
	open, _ := s.requests.read()
	return Activity{InFlight: open}
}

// Start implements [Component].
func (s *Server) Start(ctx context.Context, fail func(error)) error {
	if s.listener.Load() != nil {
		return errors.New("already run; make another")
	}
	if err := s.prepare(); err != nil {
		return err
	}
	l, err := listen(ctx, drill.ListenAddr(s.addr()))
	if err != nil {
		return err
	}
	s.listener.Store(l)
	go func() {
		if err := <-guard.Go(func() error { return s.serve(l) }); !s.stopping.Load() {
			fail(cmp.Or(err, errors.New("it stopped serving")))
		}
	}()
	return nil
}

// Stop implements [Component].
func (s *Server) Stop(b Budget) (Summary, error) {
	began, l := time.Now(), s.listener.Load()
	s.stopping.Store(true)
	shutdown, cancel := context.WithCancel(context.Background())
	defer cancel()
	var lingering int
	summary := s.requests.drain(b.Commit, "request", func() {
		guard.Go(func() error { s.shutdown(shutdown); return nil })
		_ = l.Close()
		l.closeConnections(func(c *connection) bool { return !c.used.Load() }) // such as a client's spare ones
		l.open.await(b.Work)
		s.requests.await(b.Work) // one may outlast its connection
		connections, _ := l.open.read()
		requests, _ := s.requests.read()
		lingering = connections - requests
	}, func() {
		s.requests.await(b.Settle)
		l.closeConnections(func(*connection) bool { return true }) // which frees handlers that wait for their clients
	})
	summary.Interrupted = append(summary.Interrupted, pieces("connection", lingering)...)
	summary.Phases = []Phase{{"drain", time.Since(began)}}
	return summary, nil
}
