package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/telemetry"
)

// run is the state of one call of App.Run. This file starts it, and stop.go ends it.
type run struct {
	app           *App
	config        Config // resolved
	logger        *slog.Logger
	telemetry     *telemetry.T
	began         time.Time
	total         time.Duration
	withdrawDelay time.Duration

	phase        atomic.Pointer[string]
	wasReady, up atomic.Bool // up follows the registration
	checking     sync.WaitGroup
	registered   []registration
	over         chan struct{}

	// running ends at the first trigger, after report, slept and times have been set.
	running    context.Context
	endRunning context.CancelFunc
	once       sync.Once
	report     Report
	slept      time.Duration // in preStop
	times      *timetable
	stoppedIn  []string // the phase of each of the report's components

	mu      sync.Mutex
	started []Component
	errs    []error
}

// newRun returns a run, with a short budget, for a bad configuration too: what is registered must still close.
func newRun(a *App, t *telemetry.T) (*run, error) {
	slices.SortStableFunc(a.checks, func(a, b *checker) int { return int(a.Stage - b.Stage) })
	r := &run{app: a, telemetry: t, began: time.Now(), logger: a.logger, total: maxReserve, withdrawDelay: a.withdrawDelay(a.config.PreStop), over: make(chan struct{})}
	r.running, r.endRunning = context.WithCancel(t.Into(context.Background()))
	r.phase.Store(new(""))

	wired := a.config
	wired.Withdraw = r.withdrawDelay
	if len(a.registrars) > 0 {
		wired.Withdraw += deregisterTimeout
	}
	var err error
	r.config, err = wired.Resolve()
	for _, c := range a.checks {
		err = errors.Join(err, c.mistake())
	}
	if err == nil {
		r.total = r.config.budget(r.config.Grace)
	}
	return r, err
}

// trigger begins the stop. The budget counts from the first call.
func (r *run) trigger(reason string) { r.triggerAfter(0, reason) }

// triggerAfter is trigger for a stop that follows a preStop sleep, as only a signal does.
func (r *run) triggerAfter(slept time.Duration, reason string) {
	r.once.Do(func() {
		r.slept = slept
		r.report = Report{Trigger: reason, Began: time.Now()}
		r.times = newTimetable(r.total)
		r.endRunning()
		r.logger.Info("stopping", "trigger", reason, "budget", r.total)
	})
}

func (r *run) record(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errs = append(r.errs, err)
}

func (r *run) fail(name string, err error) {
	r.record(fmt.Errorf("%s: %w", name, err))
	r.trigger("failure of " + name)
}

func (r *run) startedSoFar() []Component {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.started)
}

// watch turns the context and signals into triggers. Only signals count towards
// hurrying, because one signal may also end a context from signal.NotifyContext.
func (r *run) watch(ctx context.Context, signals <-chan os.Signal) {
	// Wrappers such as timeout signal both the process and its group.
	const sameSignal = 250 * time.Millisecond
	var signalled time.Time
	done, asked := ctx.Done(), drill.StopAsked()
	for {
		select {
		case <-r.over:
			return
		case <-done:
			done = nil
			r.triggerAfter(r.app.config.PreStop, "context") // it may be one from signal.NotifyContext
		case <-asked:
			asked = nil
			r.trigger("drill")
		case s := <-signals:
			r.triggerAfter(r.app.config.PreStop, "signal "+s.String())
			if signalled.IsZero() {
				signalled = time.Now()
			} else if time.Since(signalled) > sameSignal {
				r.times.hurry()
				r.logger.Warn("second signal: interrupting running work")
			}
		}
	}
}

// start returns once the process is up, or the stop has been triggered.
func (r *run) start() {
	r.observe()
	starting, cancel := context.WithTimeoutCause(r.running, r.config.StartTimeout, fmt.Errorf("the start outlasted its StartTimeout of %v", r.config.StartTimeout))
	defer cancel()
	step := func(phase string, do func()) {
		if r.running.Err() == nil && starting.Err() != nil {
			r.fail("lifecycle", context.Cause(starting))
		}
		if r.running.Err() == nil {
			r.phase.Store(&phase)
			do()
		}
	}
	step("checks", func() { r.runChecks(starting) })
	for _, c := range r.app.components {
		step("components", func() { r.startComponent(starting, c) })
	}
	for _, s := range r.app.servers {
		s.onFirst = func() { r.reach("first_request") }
		step("servers", func() { r.startComponent(starting, s) })
	}
	step("register", func() {
		r.wasReady.Store(true)
		r.reach("ready")
		r.register(starting)
	})
	step("", func() {
		if r.up.Store(true); len(r.registered) > 0 {
			r.reach("registered")
		}
		r.logger.Info("started", "took", time.Since(r.began))
	})
}

func (r *run) startComponent(starting context.Context, c Component) {
	result := guard.Go(func() error { return c.Start(starting, func(err error) { r.fail(c.Name(), err) }) })
	err := await(starting, result)
	if starting.Err() != nil && r.running.Err() == nil {
		r.fail(c.Name(), context.Cause(starting))
	}
	if errors.Is(err, errLeftBehind) {
		// Those already started still need the rest of the budget.
		limit, cancel := context.WithTimeout(context.Background(), r.times.reserve)
		defer cancel()
		if err = await(limit, result); errors.Is(err, errLeftBehind) {
			go stopLate(c, result)
		}
	}
	switch {
	case err == nil:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.started = append(r.started, c)
	case starting.Err() == nil || !errors.Is(err, starting.Err()) && !errors.Is(err, context.Cause(starting)):
		r.fail(c.Name(), err)
	}
}

// stopLate stops a component whose start succeeds after it was left behind.
func stopLate(c Component, started <-chan error) {
	if <-started == nil {
		budget, release := NewBudget(minBudget)
		defer release()
		_, _ = c.Stop(budget) // Run has already reported the failed start
	}
}

var errLeftBehind = errors.New("still running when its time was up")

func await(limit context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-limit.Done():
	}
	select {
	case err := <-result:
		return err
	default:
		return errLeftBehind
	}
}
