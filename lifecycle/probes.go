package lifecycle

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
)

// serveProbes listens until stop is called.
func (r *run) serveProbes() (stop func(), err error) {
	if r.config.ProbeAddr == "" {
		return func() {}, nil
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", drill.ListenAddr(r.config.ProbeAddr))
	if err != nil {
		return func() {}, fmt.Errorf("lifecycle: ProbeAddr: %w", err)
	}
	r.logger.Info("serving probes", "addr", l.Addr().String())
	server := &http.Server{Handler: r.probes(), ReadTimeout: 5 * time.Second, WriteTimeout: 5 * time.Second, IdleTimeout: time.Minute}
	go server.Serve(l) //nolint:errcheck // Liveness fails if it ends early.
	return func() {
		// A preStop hook whose stop was quick may still be waiting for its answer.
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
		_ = l.Close()
	}, nil
}

func (r *run) probes() http.Handler {
	mux := http.NewServeMux()
	for path, passes := range map[string]func() bool{"/livez": func() bool { return true }, "/startupz": r.up.Load, "/readyz": r.ready} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			if !passes() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprintln(w, r.state())
		})
	}
	mux.HandleFunc("GET /statusz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(r.app.Status()) // the caller has gone
	})
	offline := r.control(func(w http.ResponseWriter, _ *http.Request) {
		r.trigger("offline")
		fmt.Fprintln(w, Stopping)
	})
	mux.Handle("POST /offline", offline)
	mux.Handle("GET /offline", offline) // the only method of a preStop hook
	mux.Handle("POST /pause", r.control(r.setPaused(Pauser.Pause)))
	mux.Handle("POST /resume", r.control(r.setPaused(Pauser.Resume)))
	return mux
}

// Pauser is a [Component] whose topics the controls /pause and /resume reach.
type Pauser interface {
	// Pause and Resume fail only for a topic that is not the component's.
	Pause(topic string) error
	Resume(topic string) error
}

func (r *run) setPaused(set func(Pauser, string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		found := false
		for _, c := range r.app.components {
			if pauser, ok := c.(Pauser); ok && set(pauser, request.FormValue("topic")) == nil {
				found = true
			}
		}
		if !found {
			http.Error(w, "no consumer has the topic given as ?topic=", http.StatusNotFound)
		}
	}
}

// control guards a handler that changes something.
func (r *run) control(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		allowed, need := fromLoopback(request), "call 127.0.0.1 from inside the pod, or set a ControlToken"
		if token := r.config.ControlToken; token != "" {
			allowed = subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
			need = "send the ControlToken as Authorization: Bearer"
		}
		if !allowed {
			r.logger.Warn("refused a control request", "control", request.Pattern, "from", request.RemoteAddr)
			http.Error(w, need, http.StatusForbidden)
			return
		}
		handler(w, request)
	}
}

// fromLoopback is strict, because a mesh's sidecar passes other pods' requests on
// from a loopback address, and a browser those of any page.
func fromLoopback(request *http.Request) bool {
	own := []string{"127.0.0.1", "::1", "localhost"}
	peer, err := netip.ParseAddrPort(request.RemoteAddr)
	passedOn := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "Via", "Sec-Fetch-Site"},
		func(header string) bool { return request.Header.Get(header) != "" })
	return err == nil && !passedOn && slices.Contains(own, peer.Addr().Unmap().String()) && slices.Contains(own, (&url.URL{Host: request.Host}).Hostname())
}
