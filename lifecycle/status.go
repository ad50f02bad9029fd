package lifecycle

import (
	"slices"

	"github.com/lastcall/lastcall/internal/safetext"
)

// State is where an [App] is in its life.
type State string

// The states, in their order. A start that fails skips Running.
const (
	Starting State = "starting"
	Running  State = "running"
	Stopping State = "stopping"
	Stopped  State = "stopped"
)

// Status is a snapshot of an [App]. /statusz serves it as JSON.
type Status struct {
	State State `json:"state"`
	// Phase is the step of the start or the stop that is under way.
	Phase  string        `json:"phase,omitempty"`
	Ready  bool          `json:"ready"`
	Checks []CheckStatus `json:"checks"`
	// Components has an entry for each executor, and each started component that is [Observable].
	Components []Activity `json:"components"`
}

// CheckStatus is the last verdict of a [Check].
type CheckStatus struct {
	Name    string `json:"name"`
	Passing bool   `json:"passing"`
	Error   string `json:"error,omitempty"`
}

// Observable is a [Component] that can say what it is doing.
type Observable interface {
	// Activity must not wait for the network.
	Activity() Activity
}

// Activity is what one component is doing. Any caller of the probe server can read it.
type Activity struct {
	// Name is filled in by the app.
	Name     string `json:"name"`
	InFlight int    `json:"in_flight"`
	// Stalled names the partitions that have a backlog but make no progress.
	Stalled []string `json:"stalled,omitempty"`
	// Detail is the component's own. A consumer's lists its partitions.
	Detail any `json:"detail,omitempty"`
}

const maxErrorText = 512

// Status reads the app's state, and waits for nothing.
func (a *App) Status() Status {
	a.mu.Lock()
	r, checks, executors := a.current, slices.Clone(a.checks), slices.Clone(a.executors)
	a.mu.Unlock()
	s := Status{State: Starting, Checks: []CheckStatus{}, Components: []Activity{}}
	for _, c := range checks {
		status := CheckStatus{Name: c.Name, Passing: true}
		if err := c.err(); err != nil {
			status.Passing, status.Error = false, safetext.Error(err, maxErrorText)
		}
		s.Checks = append(s.Checks, status)
	}
	if r == nil {
		return s
	}
	s.State, s.Phase, s.Ready = r.state(), *r.phase.Load(), r.ready()
	for _, c := range r.startedSoFar() {
		if observable, ok := c.(Observable); ok {
			activity := observable.Activity()
			activity.Name = c.Name()
			s.Components = append(s.Components, activity)
		}
	}
	for _, h := range executors {
		if h.executor != nil {
			open, _ := h.executor.tasks.read()
			s.Components = append(s.Components, Activity{Name: h.name, InFlight: open})
		}
	}
	return s
}

func (r *run) state() State {
	select {
	case <-r.over:
		return Stopped
	default:
	}
	switch {
	case r.running.Err() != nil:
		return Stopping
	case r.up.Load():
		return Running
	}
	return Starting
}

func (r *run) ready() bool {
	return r.wasReady.Load() && r.running.Err() == nil &&
		!slices.ContainsFunc(r.app.checks, func(c *checker) bool { return c.Readiness && c.err() != nil })
}
