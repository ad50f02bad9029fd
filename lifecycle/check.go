package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/safetext"
	"github.com/lastcall/lastcall/internal/wait"
)

// Check is something to verify, or to do, before the process takes work. Name and Run are required.
//
// A check of a database, cache or broker is repeated every 5 s until the stop.
// One of the other stages is repeated only until it passes. No check ever affects liveness.
type Check struct {
	Name string
	// Run should return when its context ends. It never overlaps itself.
	Run func(context.Context) error
	// Stage defaults to [StageWarmUp].
	Stage Stage
	// Need defaults to [Required].
	Need Need
	// Timeout bounds each run. Default: 10 s, or [Config.StartTimeout] for a warm-up that is not [Degradable].
	Timeout time.Duration
	// Readiness makes the process unready while the check fails. When all
	// replicas share the dependency, its outage then takes them all out of service.
	Readiness bool
}

// Stage orders the checks. Those of one stage run in the order in which they were added.
type Stage int

// The stages, in their order.
const (
	StageConfig Stage = iota - 4
	StageDatabase
	StageCache
	StageBroker
	StageWarmUp
)

// Need says what a failure of a check does to the start.
type Need int

const (
	// Required fails the start.
	Required Need = iota
	// Degradable lets the start go on after the first run, and is reported until it passes.
	Degradable
	// Background is Degradable, but the start does not wait for its first run.
	Background
)

// Database returns a required check of a *sql.DB or *sqlx.DB.
func Database(name string, db interface{ PingContext(context.Context) error }) Check {
	return Check{Name: name, Stage: StageDatabase, Run: db.PingContext}
}

const checkInterval = 5 * time.Second

var errNotRun = errors.New("it has not finished its first run")

// checker runs one check, and keeps its last verdict.
type checker struct {
	Check
	verdict atomic.Pointer[error]
}

func (c *checker) err() error {
	if verdict := c.verdict.Load(); verdict != nil {
		return *verdict
	}
	return errNotRun
}

func (c *checker) mistake() error {
	if c.Name == "" || c.Run == nil || c.Timeout < 0 || c.Stage < StageConfig || c.Stage > StageWarmUp || c.Need < Required || c.Need > Background {
		return fmt.Errorf("lifecycle: check %q needs a Name, a Run, a known Stage and Need, and no negative Timeout", c.Name)
	}
	return nil
}

// runChecks returns once the checks that the start waits for have a verdict, or a required one has failed.
func (r *run) runChecks(starting context.Context) {
	for _, c := range r.app.checks {
		if starting.Err() != nil {
			return
		}
		first := make(chan error, 1)
		r.checking.Go(func() { r.keepChecking(c, first) })
		if c.Need == Background {
			continue
		}
		select {
		case err := <-first:
			if err != nil && c.Need == Required && r.running.Err() == nil {
				r.fail("check "+c.Name, err)
			}
		case <-starting.Done():
			if r.running.Err() == nil {
				r.fail("check "+c.Name, context.Cause(starting))
			}
		}
	}
}

func (r *run) keepChecking(c *checker, first chan<- error) {
	timeout := cmp.Or(c.Timeout, 10*time.Second)
	if c.Stage == StageWarmUp && c.Need != Degradable { // which must leave time for the rest of the start
		timeout = cmp.Or(c.Timeout, r.config.StartTimeout)
	}
	for runs := 0; ; runs++ {
		ctx, cancel := context.WithTimeout(r.running, timeout)
		result := guard.Go(func() error { return c.Run(ctx) })
		err := await(ctx, result)
		hung := errors.Is(err, errLeftBehind)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("no success within %v", timeout)
		}
		cancel()
		if r.running.Err() == nil {
			r.noteVerdict(c, err)
		}
		if runs == 0 {
			first <- err
		}
		if hung {
			<-result //nolint:errcheck // Its verdict was the timeout.
		}
		if err == nil && (c.Stage == StageConfig || c.Stage == StageWarmUp) || !wait.Sleep(r.running, checkInterval) {
			return
		}
	}
}

func (r *run) noteVerdict(c *checker, err error) {
	before := c.verdict.Swap(&err)
	switch wasFailing := before != nil && *before != nil; {
	case err != nil && !wasFailing:
		r.logger.Warn("check failed", "check", c.Name, "error", safetext.Error(err, maxErrorText))
	case err == nil && wasFailing:
		r.logger.Info("check passes again", "check", c.Name)
	}
}
