package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lastcall/lastcall/lifecycle"
)

// Worker says which containers to judge, and against which budgets.
type Worker struct {
	// Config is the worker's own, before its defaults are applied.
	Config lifecycle.Config
	// Workload is the name of the workloads to judge. Default: all.
	Workload string
	// Container names the worker's container; workloads without it are skipped.
	// Default: the likeliest one in each workload.
	Container string
}

// Check judges the worker's container in each workload. It fails only if there
// is nothing to judge: a Config that the worker would refuse is a finding.
func Check(workloads []Workload, worker Worker) (Report, error) {
	if len(workloads) == 0 {
		return Report{}, errors.New("the input has no Deployment, StatefulSet, DaemonSet or Pod")
	}
	var report Report
	for _, w := range workloads {
		c, found := w.pod.choose(worker.Container, w.name)
		if !found || worker.Workload != "" && worker.Workload != w.name {
			continue
		}
		j := judge{Workload: w, container: c.value, containerLine: c.line, findings: []finding{}}
		j.config, j.refusal = worker.Config.Resolve()
		hook := j.preStop()
		j.budget(hook)
		j.probes()
		j.wrapper(hook)
		j.rollout()
		slices.SortStableFunc(j.findings, func(a, b finding) int { return cmp.Compare(a.Line, b.Line) })
		report.add(result{w.file, w.line, w.kind, printable(w.name), printable(c.value.Name), j.findings})
	}
	if len(report.Workloads) == 0 {
		return Report{}, fmt.Errorf("no workload matches the name %q and the container %q", cmp.Or(worker.Workload, "*"), cmp.Or(worker.Container, "*"))
	}
	return report, nil
}

var sidecars = []string{"istio-proxy", "linkerd-proxy", "envoy", "cloud-sql-proxy", "cloudsql-proxy", "vault-agent", "fluent-bit", "fluentd", "filebeat", "otel-collector", "daprd"}

// choose returns the container called name or, without a name, the likeliest worker.
func (p pod) choose(name, workload string) (located[container], bool) {
	all := p.Spec.Containers
	signs := []func(container) bool{
		func(c container) bool { return c.Name == p.Metadata.Annotations.DefaultContainer },
		func(c container) bool { return c.Name == workload },
		func(c container) bool {
			return c.Liveness.value.Action.path() == "/livez" && !slices.Contains(sidecars, c.Name)
		},
		func(c container) bool { return !slices.Contains(sidecars, c.Name) },
		func(container) bool { return true },
	}
	if name != "" {
		all = slices.Concat(all, p.Spec.InitContainers)
		signs = []func(container) bool{func(c container) bool { return c.Name == name }}
	}
	for _, sign := range signs {
		for _, c := range all {
			if sign(c.value) {
				return c, true
			}
		}
	}
	return located[container]{}, false
}

// judge gathers the findings on one container.
type judge struct {
	Workload
	container     container
	containerLine int
	config        lifecycle.Config // with its defaults
	refusal       error            // why the worker would not start
	findings      []finding
}

// report adds a finding. One about an omitted field, on line 0, points at the workload.
func (j *judge) report(level severity, rule string, line int, problem, fix string) {
	j.findings = append(j.findings, finding{level, rule, cmp.Or(line, j.line), problem, fix})
}

// ifOmitted marks a value that the manifest does not state.
func ifOmitted(line int) string {
	if line == 0 {
		return " (Kubernetes' default)"
	}
	return ""
}
