package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/lifecycle"
)

// Stop is how a worker ended.
type Stop struct {
	Worker string
	// Took runs from the signal to the exit. After Grace, the worker was killed.
	Took, Grace time.Duration
	// Budget is what the worker allows its stop.
	Budget time.Duration
	// Report is nil if the worker did not live to send one.
	Report *lifecycle.Report
	// Err says why the stop was not clean.
	Err error
}

// Stop signals the workers at the same moment and waits for them to exit. Like Kubernetes,
// it kills one that outlasts the grace period. An unclean stop is not its error, but that stop's Err.
func (r *Rig) Stop(ctx context.Context, signal fleet.Signal, workers ...*fleet.Process) ([]Stop, error) {
	grace, err := r.grace(workers)
	if err = errors.Join(err, r.failure()); err != nil {
		return nil, err
	}
	began := time.Now()
	for _, p := range workers {
		if err := p.Signal(signal); err != nil {
			return nil, errors.Join(err, r.failure())
		}
	}
	r.workers = slices.DeleteFunc(r.workers, func(p *fleet.Process) bool { return slices.Contains(workers, p) })
	killed := map[*fleet.Process]bool{}
	err = r.awaitWithin(ctx, grace+patience, "the workers to exit", func() bool {
		all := true
		for _, p := range workers {
			_, exited := p.Exited()
			if all = all && exited; !exited && !killed[p] && time.Since(began) > grace {
				killed[p] = p.Signal(fleet.Kill) == nil
			}
		}
		return all
	})
	if err != nil {
		return nil, err
	}
	var stops []Stop
	for _, p := range workers {
		exit, _ := p.Exited()
		s := Stop{Worker: p.Name, Took: exit.At.Sub(began), Grace: grace}
		unclean, err := r.readStop(&s)
		if err != nil {
			return nil, err
		}
		s.Err = s.fault(killed[p], unclean, exit.Err)
		stops = append(stops, s)
	}
	if signal == fleet.Term {
		r.stops = append(r.stops, stops...)
	}
	if !r.load.ended() {
		r.restarts += len(stops)
	}
	return stops, nil
}

// grace is the configured one, or else the longest that the workers have declared.
func (r *Rig) grace(workers []*fleet.Process) (declared time.Duration, _ error) {
	for _, p := range workers {
		notices, err := r.planOf(p.Name).Notices()
		if err != nil {
			return 0, err
		}
		for _, n := range notices {
			declared = max(declared, n.Grace)
		}
	}
	return cmp.Or(r.config.Grace, declared, 30*time.Second), nil
}

// readStop sets the budget and the report. A worker whose components run alone
// sends a report for each, which are merged. It has none unless all have arrived.
func (r *Rig) readStop(s *Stop) (unclean bool, _ error) {
	notices, err := r.planOf(s.Worker).Notices()
	var merged lifecycle.Report
	var started, stopped int
	for _, n := range notices {
		if n.Budget > 0 {
			started, s.Budget = started+1, max(s.Budget, n.Budget)
		}
		if n.Report == nil {
			continue
		}
		var report lifecycle.Report
		err = errors.Join(err, json.Unmarshal(n.Report, &report))
		components := slices.Concat(merged.Components, report.Components)
		if report.Duration >= merged.Duration {
			merged = report
		}
		stopped, unclean, merged.Components = stopped+1, unclean || n.Unclean, components
	}
	if stopped > 0 && stopped >= started {
		s.Report = &merged
	}
	return unclean, err
}

// fault quotes the worker's log, which exitErr holds, only if nothing else explains the stop.
func (s Stop) fault(killed, unclean bool, exitErr error) error {
	var why []string
	if s.Report != nil {
		for _, c := range s.Report.Components {
			why = append(why, leftBy(c, s.Budget)...)
		}
	}
	switch {
	case killed && s.Report != nil:
		why = append(why, fmt.Sprintf("it finished its stop but did not exit, and was killed after the grace period of %v", s.Grace))
	case killed:
		why = append(why, fmt.Sprintf("it was killed in its stop, after the grace period of %v, while its own budget is %v; or a wrapper kept SIGTERM from it", s.Grace, s.Budget))
	case s.Report == nil:
		return errors.Join(fmt.Errorf("%s exited before its stop was done; on SIGTERM it must end Run, and wait for it to return", s.Worker), exitErr)
	case len(why) == 0 && unclean && exitErr == nil:
		why = append(why, "Run returned an error; the workers' log may have it (see --log)")
	}
	if len(why) == 0 {
		return exitErr
	}
	return fmt.Errorf("%s: %s", s.Worker, strings.Join(why, "; "))
}

func leftBy(c lifecycle.Summary, budget time.Duration) (why []string) {
	for _, kind := range []struct {
		work []lifecycle.Work
		what string
	}{
		{c.Interrupted, fmt.Sprintf("runs outlasted the stop's budget of %v and were interrupted", budget)},
		{c.Abandoned, fmt.Sprintf("runs outlasted the stop's budget of %v, ignored their cancellation and were abandoned", budget)},
		{c.Uncommitted, "positions were not committed"},
	} {
		if len(kind.work) > 0 {
			why = append(why, printable(fmt.Sprintf("%s: %d %s, such as %v", c.Name, len(kind.work), kind.what, kind.work[0])))
		}
	}
	if c.WillRepeat > 0 {
		why = append(why, printable(fmt.Sprintf("%s: up to %d finished messages will repeat, since an earlier one is failing", c.Name, c.WillRepeat)))
	}
	return why
}
