package demo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
)

// Result is what a rig's workers did.
type Result struct {
	Tally Tally
	// Failures counts the attempts that failed.
	Failures int
	// Restarts counts the workers that were ended under load.
	Restarts int
	// Stops has each stop by SIGTERM, the last workers' too.
	Stops []Stop
	// Ticks is nil without a database.
	Ticks *Ticks
	// Effects is nil unless [Config.Kill] is set.
	Effects *Effects
	// Record has the successes.
	Record []drill.Entry

	demo bool
}

// Slowest returns the stop that took longest.
func (r Result) Slowest() Stop {
	return slices.MaxFunc(append([]Stop{{}}, r.Stops...), func(a, b Stop) int { return cmp.Compare(a.Took, b.Took) })
}

// String is a run's last line.
func (r Result) String() string {
	line := r.Tally.String()
	if s := r.Slowest(); !r.demo {
		line += fmt.Sprintf("  dead-lettered %d  slowest-stop %v of %v", r.Tally.DeadLettered, s.Took.Round(time.Millisecond), s.Grace)
	}
	if r.Ticks != nil {
		line += "  " + r.Ticks.String()
	}
	if r.Effects != nil {
		line += fmt.Sprintf("  applied-twice %d", r.Effects.Twice)
	}
	return line
}

// Faults returns all that keeps the run from being a success.
func (r Result) Faults() (faults []error) {
	note := func(n int, what string) {
		if n > 0 {
			faults = append(faults, fmt.Errorf("%d %s", n, what))
		}
	}
	switch t := r.Tally; {
	case t.Sent == 0:
		faults = append(faults, errors.New("nothing was sent"))
	case len(r.Record) == 0 && r.Failures > 0:
		note(r.Failures, "attempts failed and none succeeded; the workers' log says why (see --log)")
	default:
		note(t.Lost, fmt.Sprintf("lost: they had not succeeded by the end, and %d attempts had failed", r.Failures))
		note(t.DeadLettered, "dead-lettered; the workers' log says why (see --log)")
		note(t.OutOfOrder, "out of order")
		if r.Effects == nil {
			note(t.Repeated, "repeated: they succeeded again after a success")
		} else { // a kill may repeat a delivery, but not its effect
			note(r.Effects.Twice, "applied twice")
		}
		if r.Restarts == 0 {
			faults = append(faults, errors.New("nothing was restarted"))
		}
	}
	if r.Ticks != nil && *r.Ticks != (Ticks{}) {
		faults = append(faults, fmt.Errorf("the job did not run once a second: %v", r.Ticks))
	}
	for _, s := range r.Stops {
		if s.Err != nil {
			faults = append(faults, s.Err)
		}
	}
	return faults
}
