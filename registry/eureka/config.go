package eureka

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lastcall/lastcall/registry/internal/advertise"
)

// Config describes the servers and the instance. URLs, App and Port are required.
type Config struct {
	// URLs are the peers of one cluster, such as "http://user:password@eureka:8761/eureka".
	// A call that fails moves on to the next. Credentials never appear in errors or logs.
	URLs []string
	// App is the name that readers look up, as spring.application.name.
	App string
	// IP is where readers call the instance. Default: the first address of an
	// interface that is up, IPv4 before IPv6. Set it on a host that has several.
	IP string
	// Port is the port that readers call.
	Port int
	// Secure tells readers that Port speaks TLS.
	Secure bool
	// ID must be unique within App. Default: "IP:App:Port".
	ID string
	// Metadata is shown to readers.
	Metadata map[string]string
	// Heartbeat is the time between renewals, and the lease lasts for three.
	// Default: 30 s, which the server's self-preservation assumes.
	Heartbeat time.Duration
	// Timeout bounds each request to one server. Default: 5 s.
	Timeout time.Duration
	// Staleness is how long readers may list the instance after it has left.
	// Default: 95 s, for three caches in a row on their own defaults: the server's
	// responses (30 s), a Java client's copy (30 s) and Spring Cloud LoadBalancer's (35 s).
	Staleness time.Duration
	// Transport defaults to [http.DefaultTransport].
	Transport http.RoundTripper
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// resolve returns the configuration with its defaults, or all its mistakes.
func (c Config) resolve() (Config, []server, error) {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("eureka: "+format, args...))
		}
	}
	var err error
	c.IP, err = advertise.IP(c.IP, c.Port)
	require(err == nil, "%w", err)
	c.ID = cmp.Or(c.ID, net.JoinHostPort(c.IP, c.App)+":"+strconv.Itoa(c.Port))
	c.Heartbeat = cmp.Or(c.Heartbeat, 30*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.Staleness = cmp.Or(c.Staleness, (30+30+35)*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	// Servers refuse these in a path even when escaped, so the instance could never leave.
	segment := func(s string) bool { return strings.Trim(s, ".") != "" && !strings.ContainsAny(s, "/\\\x00") }
	require(segment(c.App), "App is %q; it must be a name without slashes", c.App)
	require(segment(c.ID), "ID is %q; it must be a name without slashes", c.ID)
	require(c.Heartbeat >= time.Second, "Heartbeat is %v; it must be at least 1s", c.Heartbeat)
	require(c.Timeout >= time.Millisecond, "Timeout is %v; it must be at least 1ms", c.Timeout)
	require(c.Staleness >= time.Millisecond, "Staleness is %v; it must be at least 1ms", c.Staleness)
	require(len(c.URLs) > 0, "URLs is empty")
	servers := make([]server, len(c.URLs))
	for i, raw := range c.URLs {
		var ok bool
		servers[i], ok = parseServer(raw)
		require(ok, "URLs[%d] must be one http(s)://[user:password@]host/path, with the password percent-encoded", i)
	}
	return c, servers, errors.Join(errs...)
}

type server struct {
	base string // has no credentials, so it may be quoted
	user *url.Userinfo
}

// parseServer gives no error, because that would quote the password.
func parseServer(raw string) (server, bool) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return server{}, false
	}
	user := u.User
	u.User = nil
	// An unescaped password, or a list with commas, can spill into the rest of the URL.
	base := strings.TrimRight(u.String(), "/")
	return server{base, user}, !strings.ContainsAny(base, "@?#,")
}

// document is the body of a registration.
func (c Config) document() map[string]any {
	type object = map[string]any
	port := func(enabled bool) object { return object{"$": c.Port, "@enabled": strconv.FormatBool(enabled)} }
	instance := object{
		"instanceId": c.ID, "app": strings.ToUpper(c.App), "status": "UP",
		"hostName": c.IP, "ipAddr": c.IP, "port": port(!c.Secure), "securePort": port(c.Secure),
		"vipAddress": c.App, "secureVipAddress": c.App,
		"dataCenterInfo": object{"@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", "name": "MyOwn"},
		"leaseInfo":      object{"renewalIntervalInSecs": c.Heartbeat / time.Second, "durationInSecs": 3 * c.Heartbeat / time.Second},
	}
	if len(c.Metadata) > 0 {
		instance["metadata"] = c.Metadata
	}
	return object{"instance": instance}
}
