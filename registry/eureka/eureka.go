// Package eureka lists an instance in Netflix Eureka, through its REST calls.
package eureka

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/wait"
)

// landing is how long a registration in flight may outlast its context. One
// that was cut off at once could reach the server after the deletion.
const landing = 500 * time.Millisecond

var (
	errNotListed = errors.New("404 Not Found")
	errUsed      = errors.New("eureka: a Registrar registers only once")
)

// Registrar is a lifecycle.Registrar for one instance. It cannot be reused.
type Registrar struct {
	config            Config
	servers           []server
	client            http.Client
	document          []byte
	appPath, selfPath string
	current           int // the server that answered last; only keep uses it

	listed context.Context // ends with Deregister
	leave  context.CancelFunc
	once   sync.Once
	kept   chan struct{} // closed when keep has returned; nil if it never ran
}

// New checks the configuration. It sends nothing.
func New(config Config) (*Registrar, error) {
	config, servers, err := config.resolve()
	if err != nil {
		return nil, err
	}
	r := &Registrar{config: config, servers: servers, client: http.Client{
		Transport: config.Transport,
		Timeout:   config.Timeout,
		// A redirect turns a call into a GET, whose success would mean nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if r.document, err = json.Marshal(config.document()); err != nil {
		return nil, fmt.Errorf("eureka: %w", err)
	}
	r.appPath = "/apps/" + url.PathEscape(strings.ToUpper(config.App))
	r.selfPath = r.appPath + "/" + url.PathEscape(config.ID)
	r.listed, r.leave = context.WithCancel(context.Background())
	return r, nil
}

// Name returns "eureka".
func (r *Registrar) Name() string { return "eureka" }

// Staleness returns [Config.Staleness].
func (r *Registrar) Staleness() time.Duration { return r.config.Staleness }

// Register lists the instance, trying each server once. Heartbeats then
// keep it listed, and register it again if a server has forgotten it.
func (r *Registrar) Register(ctx context.Context) error {
	var registered chan error
	r.once.Do(func() {
		registered, r.kept = make(chan error, 1), make(chan struct{})
		go r.keep(ctx, registered)
	})
	if registered == nil {
		return errUsed
	}
	select {
	case err := <-registered:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// keep sends every registration, so none can begin once it has returned.
func (r *Registrar) keep(starting context.Context, registered chan<- error) {
	defer close(r.kept)
	starting, release := wait.Either(starting, r.listed)
	err := r.failOver(starting, r.register)
	release()
	registered <- err
	if err != nil {
		return
	}
	for failures, pause := 0, r.config.Heartbeat; wait.Sleep(r.listed, pause); {
		if err := r.failOver(r.listed, r.renew); err == nil {
			failures, pause = 0, r.config.Heartbeat
		} else if r.listed.Err() == nil {
			failures++
			pause = min(wait.Backoff(time.Second, r.config.Heartbeat, failures), r.config.Heartbeat)
			r.config.Logger.Warn("eureka: heartbeat failed", "instance", r.config.ID, "error", err)
		}
	}
}

func (r *Registrar) failOver(ctx context.Context, call func(context.Context, server) error) error {
	var errs []error
	for range r.servers {
		err := call(ctx, r.servers[r.current])
		if err == nil {
			return nil
		}
		if errs = append(errs, err); ctx.Err() != nil {
			break
		}
		r.current = (r.current + 1) % len(r.servers)
	}
	return errors.Join(errs...)
}

func (r *Registrar) register(ctx context.Context, s server) error {
	if r.listed.Err() != nil {
		return errUsed
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		wait.Sleep(late, landing)
		cancel()
	})()
	return r.send(late, s, http.MethodPost, r.appPath, r.document, http.StatusNoContent)
}

func (r *Registrar) renew(ctx context.Context, s server) error {
	err := r.send(ctx, s, http.MethodPut, r.selfPath, nil, http.StatusOK)
	if errors.Is(err, errNotListed) {
		return r.register(ctx, s)
	}
	return err
}

// Deregister ends the heartbeats and deletes the instance. A stop has no time to
// try servers in turn, so it asks all at once. It succeeds when one has deleted
// the instance, which that one tells its peers, or when none knows it.
func (r *Registrar) Deregister(ctx context.Context) error {
	r.leave()
	r.once.Do(func() {})
	if r.kept == nil {
		return nil
	}
	select {
	case <-r.kept:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(r.servers))
	for _, s := range r.servers {
		go func() { results <- r.send(ctx, s, http.MethodDelete, r.selfPath, nil, http.StatusOK) }()
	}
	var errs []error
	for range r.servers {
		if err := <-results; err == nil {
			return nil
		} else if !errors.Is(err, errNotListed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (r *Registrar) send(ctx context.Context, s server, method, path string, body []byte, want int) error {
	request, err := http.NewRequestWithContext(ctx, method, s.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	if s.user != nil {
		password, _ := s.user.Password()
		request.SetBasicAuth(s.user.Username(), password)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // so that the connection is reused
	switch response.StatusCode {
	case want:
		return nil
	case http.StatusNotFound:
		err = errNotListed
	default:
		err = fmt.Errorf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return fmt.Errorf("%s %s: %w", method, request.URL, err)
}
