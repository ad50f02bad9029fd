package manifest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// sample is a sound workload, with further fields on lines 4, 7 and 11.
type sample struct{ kind, spec, pod, container string }

func (s sample) String() string {
	if s.kind == "" {
		s.kind = "Deployment"
	}
	return fmt.Sprintf(`kind: %s
metadata: {name: billing}
spec:
  %s
  template:
    spec:
      %s
      containers:
      - name: app
        ports: [{name: probes, containerPort: 8081}]
        %s
        readinessProbe: {httpGet: {path: /up, port: 8081}}
`, s.kind, s.spec, s.pod, s.container)
}

func check(t *testing.T, text string, worker Worker) (Report, string) {
	t.Helper()
	workloads, err := Read("f", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	report, err := Check(workloads, worker)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := report.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	return report, out.String()
}

// expect wants exactly one finding, which has all the given parts, or none if there are no parts.
func expect(t *testing.T, s sample, config lifecycle.Config, parts ...string) {
	t.Helper()
	report, out := check(t, s.String(), Worker{Config: config})
	ok := report.Faults+report.Warnings == min(len(parts), 1)
	for _, part := range parts {
		ok = ok && strings.Contains(out, part)
	}
	if !ok {
		t.Errorf("%#v: want %q, got:\n%s", s, parts, out)
	}
}

var defaults lifecycle.Config

func TestGrace(t *testing.T) {
	long := lifecycle.Config{Grace: 45 * time.Second, PreStop: lifecycle.NoPreStop}
	const sleep = "lifecycle: {preStop: {sleep: {seconds: 15}}}"
	expect(t, sample{}, defaults)
	expect(t, sample{pod: "terminationGracePeriodSeconds: 45"}, long)
	expect(t, sample{pod: "terminationGracePeriodSeconds: 44"}, long, "f:7: fault (grace)", "= 45s", "at least 45, or the worker's Grace to 44s")
	expect(t, sample{pod: "terminationGracePeriodSeconds: 0"}, defaults, "f:7: fault (grace)", "at least 20\n")
	expect(t, sample{}, long, "f:1: fault (grace)", "30 (Kubernetes' default)")
	expect(t, sample{container: sleep}, lifecycle.Config{PreStop: 15 * time.Second})
	expect(t, sample{container: sleep}, defaults, "f:11: fault (pre-stop)", "15s + the worker's stop 20s (Grace 30s - PreStop 10s) = 35s", "PreStop to 15s, or")
	expect(t, sample{container: sleep}, lifecycle.Config{Drain: 14 * time.Second}, "fault (pre-stop)", "shorten the sleep")
	expect(t, sample{container: sleep, pod: "terminationGracePeriodSeconds: 35"}, defaults, "warning (pre-stop)")
	expect(t, sample{}, lifecycle.Config{PreStop: 10 * time.Second, Drain: 20 * time.Second}, "fault (budget)", "at least 35s")
}

func TestPreStopSpellings(t *testing.T) {
	hook := func(command string) sample {
		return sample{container: "lifecycle: {preStop: {exec: {command: " + command + "}}}"}
	}
	for _, command := range []string{
		`[sleep, "90"]`, `[/bin/sleep, 90s]`, `[busybox, sleep, 1m, "30"]`, `[sh, -c, sleep 1.5m]`,
		`[/bin/bash, -eo, pipefail, -c, 'echo sleep 5; sleep "60" && exec /bin/sleep 30 # sleep 7']`,
		`[/usr/bin/env, sh, -ec, 'sleep 90 || true']`, `[sh, -c, 'sleep 90; curl localhost:8081/offline; sleep 5']`,
	} {
		expect(t, hook(command), defaults, "fault (pre-stop): preStop sleeps 90s")
	}
	for _, command := range []string{`[sleep, "10"]`, `[sh, -c, 'sleep 90 &']`, `[sh, -c, 'curl -s http://127.0.0.1:8081/offline && sleep 90']`} {
		expect(t, hook(command), defaults)
	}
	for _, command := range []string{`[/stop.sh]`, `[sh, -c, sleep $N]`, `[sh, -c, 'while true; do sleep 90; done']`, `[sh, -c, sleep, "90"]`} {
		expect(t, hook(command), defaults, "warning (pre-stop): cannot tell")
	}
	expect(t, sample{container: "lifecycle: {preStop: {httpGet: {path: /offline}}}"}, defaults, "warning (pre-stop)", "token")
	expect(t, sample{container: "lifecycle: {preStop: {httpGet: {path: /offline, httpHeaders: [{name: Authorization}]}}}"}, defaults)
}

func TestProbes(t *testing.T) {
	const startup = "startupProbe: {httpGet: {path: /startupz, port: probes}"
	live := func(path, port string) string {
		return fmt.Sprintf("livenessProbe: {httpGet: {path: %s, port: %s}, failureThreshold: 6}", path, port)
	}
	for field, want := range map[string][]string{
		startup + "}":                                       {"f:11: fault (startup)", "0 + periodSeconds 10 x failureThreshold 3 = 30s", "60s", "failureThreshold to 7"},
		startup + ", failureThreshold: 6}":                  nil,
		startup + ", initialDelaySeconds: 30}":              nil,
		live("/livez", "probes"):                            nil,
		live("/livez", "other"):                             {"fault (port)"},
		live("/actuator/health/liveness", "8081"):           nil,
		live("/readyz/", "8081"):                            {"fault (liveness)", "asks for readiness"},
		live("/up", "probes"):                               {"fault (liveness)", "same endpoint"},
		live("/up", "9000"):                                 nil,
		live("/actuator/health", "8081"):                    {"fault (liveness)", "aggregate"},
		live("/healthz", "8081"):                            {"warning (liveness)"},
		"livenessProbe: {httpGet: {path: /ping, port: 80}}": {"warning (startup)"},
		"livenessProbe: {exec: {command: [curl, 'localhost:8081/readyz']}, periodSeconds: 20}": {"fault (liveness)"},
	} {
		expect(t, sample{container: field}, defaults, want...)
	}
}

func TestShellWrappers(t *testing.T) {
	fault, warning := []string{"f:11: fault (shell)"}, []string{"f:11: warning (shell)"}
	for command, want := range map[string][]string{
		`[/app, -c, config.yaml]`:                            nil,
		`[sh, /start.sh]`:                                    nil,
		`[sh, -c, 'migrate && exec /app --id $(POD)']`:       nil,
		`[sh, -c, 'trap "kill $p" TERM; /app & p=$!; wait']`: nil,
		`[bash, -c, /app]`:                                   nil,
		`[sh, -c, /app]`:                                     warning,
		`[bash, -c, 'migrate && /app']`:                      warning,
		`[sh, -c, 'if']`:                                     warning,
		`[sh, -c, 'migrate && /app']`:                        fault,
		`[tini, --, sh, -c, '/app; echo exec done']`:         fault,
		`[bash, -c, 'exec /app | tee log']`:                  fault,
		`[bash, -c, 'exec 2>&1; /app & wait']`:               fault,
		`[sh, -c, 'trap "" TERM; /app']`:                     fault,
	} {
		expect(t, sample{container: "command: " + command}, defaults, want...)
	}
	expect(t, sample{container: "command: [sh, -c]\n        args: ['cd /; ./app']"}, defaults, fault...)
}

func TestRollout(t *testing.T) {
	rolling := func(replicas int, fields string) sample {
		return sample{spec: fmt.Sprintf("<<: {replicas: %d, strategy: {rollingUpdate: {%s}}}", replicas, fields)}
	}
	expect(t, sample{spec: "replicas: 3"}, defaults)
	expect(t, sample{spec: "replicas: 4"}, defaults, "f:4: fault (rollout)", "25% (Kubernetes' default) of 4, rounded down to 1", "4 - 1 = 3")
	expect(t, sample{spec: "strategy: {type: Recreate}"}, defaults, "f:4: fault (rollout)", "1 - 1 = 0")
	expect(t, rolling(10, "maxUnavailable: 0"), defaults)
	expect(t, rolling(0, "maxUnavailable: 1"), defaults)
	expect(t, rolling(9, "maxUnavailable: 10%, maxSurge: 1%"), defaults)
	expect(t, rolling(5, "maxUnavailable: 50%"), defaults, "5 - 2 = 3")
	expect(t, rolling(2, "maxSurge: 0"), defaults, "but 1 since maxSurge is 0", "2 - 1 = 1")
	expect(t, rolling(2, "maxSurge: 0, maxUnavailable: 0"), defaults, "Kubernetes refuses")
	expect(t, sample{kind: "StatefulSet", spec: "replicas: 3"}, defaults)
	expect(t, sample{kind: "StatefulSet"}, defaults, "warning (rollout)")
	expect(t, sample{kind: "DaemonSet"}, defaults, "warning (rollout)")
	expect(t, sample{kind: "DaemonSet", spec: "updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}"}, defaults)
}

func TestChoiceOfContainer(t *testing.T) {
	for _, c := range []struct{ annotated, containers, flag, want string }{
		{"", "{name: istio-proxy}, {name: a}, {name: b}", "", "a"},
		{"", "{name: a}, {name: b, livenessProbe: {httpGet: {path: /livez}}}", "", "b"},
		{"", "{name: a}, {name: billing}", "", "billing"},
		{"b", "{name: billing}, {name: b}", "", "b"},
		{"b", "{name: a}, {name: b}", "a", "a"},
	} {
		text := fmt.Sprintf("kind: Pod\nmetadata: {name: billing, annotations: {kubectl.kubernetes.io/default-container: %q}}\nspec: {containers: [%s]}", c.annotated, c.containers)
		if report, _ := check(t, text, Worker{Container: c.flag}); report.Workloads[0].Container != c.want {
			t.Errorf("%+v: chose %s", c, report.Workloads[0].Container)
		}
	}
}
