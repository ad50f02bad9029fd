package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/guard"
)

// run is the state of one call of App.Run.
type run struct {
	app     *App
	total   time.Duration
	started []Component
	over    chan struct{}

	// running ends at the first trigger, after report and times have been set.
	running    context.Context
	endRunning context.CancelFunc
	once       sync.Once
	report     Report
	times      *timetable

	mu   sync.Mutex
	errs []error
}

func newRun(app *App, total time.Duration) *run {
	r := &run{app: app, total: total, over: make(chan struct{})}
	r.running, r.endRunning = context.WithCancel(context.Background())
	return r
}

func (r *run) close() {
	close(r.over)
	r.times.release()
}

// trigger begins the stop. The budget counts from the first call.
func (r *run) trigger(reason string) {
	r.once.Do(func() {
		r.report = Report{Trigger: reason, Began: time.Now()}
		r.times = newTimetable(r.total)
		r.endRunning()
		r.app.logger.Info("stopping", "trigger", reason, "budget", r.total)
	})
}

func (r *run) record(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errs = append(r.errs, err)
}

// watch turns the context and signals into triggers. Only signals count towards
// hurrying, because one signal may also end a context from signal.NotifyContext.
func (r *run) watch(ctx context.Context, signals <-chan os.Signal) {
	// Wrappers such as timeout signal both the process and its group.
	const sameSignal = 250 * time.Millisecond
	var signalled time.Time
	done := ctx.Done()
	for {
		select {
		case <-r.over:
			return
		case <-done:
			done = nil
			r.trigger("context")
		case s := <-signals:
			r.trigger("signal " + s.String())
			if signalled.IsZero() {
				signalled = time.Now()
			} else if time.Since(signalled) > sameSignal {
				r.times.hurry()
				r.app.logger.Warn("second signal: interrupting running work")
			}
		}
	}
}

func (r *run) start() {
	for _, c := range r.app.components {
		if r.running.Err() != nil {
			return
		}
		fail := func(err error) {
			r.record(fmt.Errorf("%s: %w", c.Name(), err))
			r.trigger("failure of " + c.Name())
		}
		result := guard.Go(func() error { return c.Start(r.running, fail) })
		var err error
		select {
		case err = <-result:
		case <-r.running.Done():
			// Those already started still need the rest of the budget.
			limit, cancel := context.WithTimeout(context.Background(), r.times.reserve)
			err = await(limit, result)
			cancel()
			if errors.Is(err, errLeftBehind) {
				go stopLate(c, result)
			}
		}
		switch {
		case err == nil:
			r.started = append(r.started, c)
		case r.running.Err() == nil || !errors.Is(err, context.Canceled):
			fail(err)
		}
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

func (r *run) stop() (Report, error) {
	phase := func(name string, do func()) {
		began := time.Now()
		do()
		r.report.Phases = append(r.report.Phases, Phase{name, time.Since(began)})
	}
	var first, flushers []Component
	for _, c := range r.started {
		if _, flushes := c.(Flusher); flushes {
			flushers = append(flushers, c)
		} else {
			first = append(first, c)
		}
	}
	phase("components", func() { r.stopComponents(first, r.times.budget(), componentsEnd) })
	phase("executors", func() { r.callHooks(r.app.executors, componentsEnd, executorsEnd) })
	phase("release", func() { r.stopComponents(flushers, r.times.flusherBudget(), releaseEnd) })
	phase("close", func() { r.callHooks(r.app.resources, releaseEnd, closeEnd) })
	r.report.Duration = time.Since(r.report.Began)

	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report, errors.Join(r.errs...)
}

// stopComponents stops them all at once, and gives up on them at the given fraction of the reserve.
func (r *run) stopComponents(components []Component, budget Budget, end float64) {
	results := make([]<-chan error, len(components))
	summaries := make([]chan Summary, len(components))
	for i, c := range components {
		summaries[i] = make(chan Summary, 1)
		results[i] = guard.Go(func() error {
			s, err := c.Stop(budget)
			summaries[i] <- s
			return err
		})
	}
	limit := r.times.until(end)
	for i, c := range components {
		err := await(limit, results[i])
		var s Summary
		select {
		case s = <-summaries[i]:
		default:
		}
		s.Name = c.Name()
		r.report.Components = append(r.report.Components, s)
		r.record(s.err(err))
		s.log(r.app.logger)
	}
}

// callHooks calls hooks in reverse order. Each may use all the time that is
// left, except for an equal slice of the phase's reserve for each that follows.
func (r *run) callHooks(hooks []hook, from, to float64) {
	for i, h := range slices.Backward(hooks) {
		limit := r.times.until(to - (to-from)*float64(i)/float64(len(hooks)))
		if err := await(limit, guard.Go(func() error { return h.call(limit) })); err != nil {
			r.record(fmt.Errorf("%s: %w: %w", h.name, ErrUnclean, err))
		}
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
