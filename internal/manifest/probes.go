package manifest

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (j *judge) probes() {
	c := j.container
	for _, p := range []located[probe]{c.Startup, c.Liveness, c.Readiness} {
		if port := p.value.Action.port(); port.line != 0 && c.portNumber(port.value) == 0 {
			j.report(fault, "port", port.line, "the probe's port is neither a number nor the name of one of this container's ports",
				"use the number of the worker's ProbeAddr, or name that port under ports")
		}
	}
	j.startup()
	j.liveness()
	switch {
	case c.Readiness.line == 0 && j.kind != "Pod":
		j.report(warning, "readiness", j.containerLine, "there is no readinessProbe, so a rollout cannot see whether a new pod is ready", "add one for /readyz")
	case c.Readiness.value.Action.path() == "/livez":
		j.report(warning, "readiness", c.Readiness.line, "the readinessProbe asks /livez, which passes before the worker is ready", "point it at /readyz")
	}
}

// startup checks that the probe that guards the start outlasts StartTimeout.
func (j *judge) startup() {
	name, p, level := "startupProbe", j.container.Startup, fault
	if p.line == 0 {
		name, p, level = "livenessProbe, with no startupProbe before it,", j.container.Liveness, warning
	}
	asked := p.value.Action.path()
	if p.line == 0 || asked == "/livez" {
		return
	}
	if p.value.Action.TCPSocket != nil {
		level = warning // the probe port opens before the checks run
	}
	// Kubernetes takes 0 as omitted here.
	delay, period, failures := p.value.Delay.value, cmp.Or(p.value.Period.value, 10), cmp.Or(p.value.Failures.value, 3)
	window, needed := delay+period*failures, int64(math.Ceil(j.config.StartTimeout.Seconds()))
	if window >= needed {
		return
	}
	// One more than the quotient, since the first probe can come at once.
	fix := fmt.Sprintf("set failureThreshold to %d, or lower the worker's StartTimeout", (needed-delay+period-1)/period+1)
	if j.container.Startup.line == 0 {
		fix = "point it at /livez, or add a startupProbe for /startupz"
	}
	j.report(level, "startup", p.line,
		fmt.Sprintf("the %s gives up after initialDelaySeconds %d + periodSeconds %d x failureThreshold %d = %ds, but the start may take %s (StartTimeout)",
			name, delay, period, failures, window, seconds(j.config.StartTimeout)), fix)
}

func (j *judge) liveness() {
	c := j.container
	live, ready := c.Liveness.value.Action, c.Readiness.value.Action
	asked := live.path()
	last := strings.ToLower(path.Base(asked))
	report := func(level severity, problem string) {
		j.report(level, "liveness", c.Liveness.line, "the livenessProbe "+problem, "point it at /livez, on the port of the worker's ProbeAddr")
	}
	switch {
	case asked == "" || slices.Contains([]string{"livez", "live", "liveness", "alive"}, last):
	case slices.Contains([]string{"readyz", "ready", "readiness"}, last):
		report(fault, "asks for readiness, so a pod that should only get no traffic is restarted")
	case asked == ready.path() && c.portNumber(live.port().value) == c.portNumber(ready.port().value):
		report(fault, "asks the same endpoint as the readinessProbe, so a pod that should only get no traffic is restarted")
	case last == "health":
		report(fault, "asks an aggregate health path, so one dependency's outage restarts every pod")
	case slices.Contains([]string{"healthz", "healthcheck", "health-check"}, last):
		report(warning, "may ask an aggregate health path; if so, one dependency's outage restarts every pod")
	}
}

// path returns the URL path that the action asks for, or "" if it has none.
func (a action) path() string {
	switch {
	case a.HTTPGet != nil:
		asked, _, _ := strings.Cut(a.HTTPGet.Path, "?")
		return path.Clean("/" + strings.TrimSpace(asked))
	case a.Exec != nil:
		return urlPath(a.Exec.Command)
	}
	return ""
}

var localURL = regexp.MustCompile(`(?:localhost|127\.0\.0\.1|\[::1\])(?::[\w${}()]+)?(/[\w/.-]*)`)

// urlPath returns the path of the first loopback URL in a command such as curl's, or "".
func urlPath(argv []string) string {
	if match := localURL.FindStringSubmatch(strings.Join(argv, " ")); match != nil {
		return path.Clean(match[1])
	}
	return ""
}

func (a action) port() located[string] {
	switch {
	case a.HTTPGet != nil:
		return a.HTTPGet.Port
	case a.TCPSocket != nil:
		return a.TCPSocket.Port
	}
	return located[string]{}
}

// portNumber resolves a port's name or number, or returns 0.
func (c container) portNumber(port string) int64 {
	for _, declared := range c.Ports {
		if port != "" && declared.Name == port {
			return declared.Number.value
		}
	}
	n, _ := strconv.ParseInt(port, 10, 64)
	return n
}
