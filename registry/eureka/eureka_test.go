package eureka_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/registry/eureka"
)

type reply struct {
	status int
	after  time.Duration
}

// cluster is a transport that answers by "METHOD host", and records what it answered and when.
type cluster struct {
	replies map[string]reply // the default is success
	began   time.Time

	mu       sync.Mutex
	answered []string
	last     *http.Request
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	call := r.Method + " " + r.URL.Host
	reply := c.replies[call]
	if !wait.Sleep(r.Context(), reply.after) {
		return nil, r.Context().Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered, c.last = append(c.answered, fmt.Sprint(call, " ", time.Since(c.began))), r
	w := httptest.NewRecorder()
	if reply.status != 0 {
		w.Header().Set("Location", "/login")
		w.WriteHeader(reply.status)
	} else if r.Method == http.MethodPost {
		w.WriteHeader(http.StatusNoContent)
	}
	return w.Result(), nil
}

func (c *cluster) registrar(t *testing.T, config eureka.Config, hosts string) *eureka.Registrar {
	t.Helper()
	c.began = time.Now()
	config.App, config.IP, config.Port, config.Transport = "billing", "127.0.0.1", 8080, c
	for host := range strings.FieldsSeq(hosts) {
		config.URLs = append(config.URLs, "http://admin:s%40cret@"+host+"/eureka/")
	}
	r, err := eureka.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestCalls(t *testing.T) {
	hangs := reply{after: time.Hour}
	for name, test := range map[string]struct {
		hosts         string
		replies       map[string]reply
		start, listed time.Duration
		fails         string
		want          string
	}{
		"heartbeats": {hosts: "a", listed: 61 * time.Second, want: "POST a 0s, PUT a 30s, PUT a 1m0s, DELETE a 1m1s"},
		"forgotten": {
			hosts: "a", replies: map[string]reply{"PUT a": {status: 404}}, listed: 31 * time.Second,
			want: "POST a 0s, PUT a 30s, POST a 30s, DELETE a 31s",
		},
		"a failed heartbeat is logged": {
			hosts: "a", replies: map[string]reply{"PUT a": {status: 503}}, listed: 30500 * time.Millisecond,
			fails: "log", want: "POST a 0s, PUT a 30s, DELETE a 30.5s",
		},
		"a server hangs": {
			hosts: "a b", replies: map[string]reply{"POST a": hangs, "PUT a": hangs, "DELETE a": hangs}, listed: 31 * time.Second,
			want: "POST b 5s, PUT b 35s, DELETE b 36s",
		},
		"a peer's 404 is not enough": {
			hosts: "a b", replies: map[string]reply{"DELETE a": hangs, "DELETE b": {status: 404}},
			fails: "deregister", want: "POST a 0s, DELETE b 0s",
		},
		"a redirect is a refusal": {
			hosts: "a", replies: map[string]reply{"POST a": {status: 302}, "DELETE a": {status: 404}}, listed: time.Minute,
			fails: "register", want: "POST a 0s, DELETE a 1m0s",
		},
		"stop during a heartbeat": {
			hosts: "a", replies: map[string]reply{"PUT a": {404, 2 * time.Second}}, listed: 31 * time.Second,
			want: "POST a 0s, DELETE a 31s",
		},
		"stop while registering again": {
			hosts: "a", replies: map[string]reply{"PUT a": {status: 404}, "POST a": {after: 400 * time.Millisecond}}, listed: 30100 * time.Millisecond,
			want: "POST a 400ms, PUT a 30.4s, POST a 30.8s, DELETE a 30.8s",
		},
		"stop while registering": {
			hosts: "a", replies: map[string]reply{"POST a": {after: 400 * time.Millisecond}}, start: 100 * time.Millisecond,
			fails: "register", want: "POST a 400ms, DELETE a 400ms",
		},
		"stop while a registration hangs": {
			hosts: "a", replies: map[string]reply{"POST a": hangs}, start: time.Second,
			fails: "register", want: "DELETE a 1.5s",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log strings.Builder
				c := &cluster{replies: test.replies}
				r := c.registrar(t, eureka.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, test.hosts)
				starting, cancel := context.WithTimeout(t.Context(), cmp.Or(test.start, time.Minute))
				registered := r.Register(starting)
				cancel()
				time.Sleep(test.listed)
				stopping, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				left := r.Deregister(stopping)
				if r.Register(t.Context()) == nil {
					t.Error("registered after Deregister")
				}
				time.Sleep(2 * time.Hour)

				if got := strings.Join(c.answered, ", "); got != test.want {
					t.Errorf("got  %s\nwant %s", got, test.want)
				}
				said := fmt.Sprint(registered, left, log.String())
				if (registered != nil) != (test.fails == "register") || (left != nil) != (test.fails == "deregister") || (log.Len() > 0) != (test.fails == "log") {
					t.Errorf("got %s; want a failure only in %q", said, test.fails)
				}
				if strings.Contains(said, "cret") || strings.Contains(said, "admin") {
					t.Errorf("credentials in %s", said)
				}
			})
		})
	}
}

func TestRequest(t *testing.T) {
	c := new(cluster)
	r := c.registrar(t, eureka.Config{ID: "a b?c#d%"}, "a")
	if registered, left := r.Register(t.Context()), r.Deregister(t.Context()); registered != nil || left != nil {
		t.Fatal(registered, left)
	}
	if got := c.last.URL.String(); got != "http://a/eureka/apps/BILLING/a%20b%3Fc%23d%25" {
		t.Error(got)
	}
	if user, password, _ := c.last.BasicAuth(); user != "admin" || password != "s@cret" {
		t.Error(user, password)
	}
}

func TestMistakes(t *testing.T) {
	_, err := eureka.New(eureka.Config{
		URLs: []string{"http://u:secret%@a", "http://u:1/secret@a", "u:secret@a", "http://a/eureka,http://u:secret@b", "http://u:#secret@a"},
		IP:   "0.0.0.0", Port: 80, ID: "a/b", Heartbeat: 30, Timeout: -1, Staleness: 95,
	})
	for want := range strings.FieldsSeq("[0] [1] [2] [3] [4] IP App ID Heartbeat Timeout Staleness") {
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("want %s and no password in:\n%s", want, got)
		}
	}
}

func TestDefaultGraceIsRefused(t *testing.T) {
	c := new(cluster)
	app := lifecycle.New(lifecycle.Config{PreStop: lifecycle.NoPreStop, Logger: slog.New(slog.DiscardHandler)})
	app.Register(c.registrar(t, eureka.Config{}, "a"))
	if err := app.Run(t.Context()); !strings.Contains(fmt.Sprint(err), "at least 1m43s") || c.last != nil {
		t.Errorf("got %v after %v", err, c.answered)
	}
}
