// Package manifest finds the settings in Kubernetes manifests that spoil a
// worker's start or stop. [Read] parses, [Check] judges, and a [Report] prints.
//
// Commands, headers and environment values may be secret, so neither errors nor
// findings quote a manifest, apart from names and numbers.
package manifest

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Workload is a Deployment, StatefulSet, DaemonSet or Pod.
type Workload struct {
	file, kind, name string
	line             int
	spec             controllerSpec // zero for a Pod
	pod              pod
}

type metadata struct {
	Name        string
	Annotations struct {
		DefaultContainer string `yaml:"kubectl.kubernetes.io/default-container"`
		HelmHook         string `yaml:"helm.sh/hook"`
	}
}

type controllerSpec struct {
	Replicas       count
	Strategy       strategy
	UpdateStrategy strategy `yaml:"updateStrategy"`
	Template       pod
}

type strategy struct {
	Type          located[string]
	RollingUpdate struct {
		MaxSurge       share `yaml:"maxSurge"`
		MaxUnavailable share `yaml:"maxUnavailable"`
	} `yaml:"rollingUpdate"`
}

type pod struct {
	Metadata metadata
	Spec     struct {
		Grace          count `yaml:"terminationGracePeriodSeconds"`
		Containers     []located[container]
		InitContainers []located[container] `yaml:"initContainers"`
	}
}

type container struct {
	Name          string
	Command, Args located[[]string]
	Ports         []struct {
		Name   string
		Number count `yaml:"containerPort"`
	}
	Lifecycle struct {
		PreStop located[action] `yaml:"preStop"`
	}
	Startup   located[probe] `yaml:"startupProbe"`
	Liveness  located[probe] `yaml:"livenessProbe"`
	Readiness located[probe] `yaml:"readinessProbe"`
}

// action is what a probe or a hook does.
type action struct {
	Exec    *struct{ Command []string }
	Sleep   *struct{ Seconds count }
	HTTPGet *struct {
		Path    string
		Port    located[string]
		Headers []struct{ Name string } `yaml:"httpHeaders"`
	} `yaml:"httpGet"`
	TCPSocket *struct{ Port located[string] } `yaml:"tcpSocket"`
}

type probe struct {
	Action   action `yaml:",inline"`
	Delay    count  `yaml:"initialDelaySeconds"`
	Period   count  `yaml:"periodSeconds"`
	Failures count  `yaml:"failureThreshold"`
}

// located is a field and its line, which is 0 if the field is omitted or null.
type located[T any] struct {
	value T
	line  int
}

func (l *located[T]) UnmarshalYAML(node *yaml.Node) error {
	l.line = node.Line
	return node.Decode(&l.value)
}

// maxCount keeps sums of seconds far from overflow.
const maxCount = 100_000_000

// count is a whole number. Unlike an int field, it refuses a fraction.
type count located[int64]

func (c *count) UnmarshalYAML(node *yaml.Node) error {
	var n float64
	if node.Decode(&n) != nil || n < 0 || n > maxCount || n != float64(int64(n)) {
		return fmt.Errorf("line %d: want a whole number from 0 to %d, with no quotes or unit", node.Line, maxCount)
	}
	*c = count{int64(n), node.Line}
	return nil
}

func (c count) or(omitted int64) int64 {
	if c.line == 0 {
		return omitted
	}
	return c.value
}

// share is a number of pods, or a percentage of the replicas.
type share struct {
	count
	percent bool
}

func (s *share) UnmarshalYAML(node *yaml.Node) error {
	digits, percent := strings.CutSuffix(node.Value, "%")
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < 0 || n > maxCount {
		return fmt.Errorf("line %d: want a whole number, or a percentage such as 25%%", node.Line)
	}
	*s = share{count{n, node.Line}, percent}
	return nil
}
