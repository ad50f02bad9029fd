package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/guard"
)

func (r *run) stop() (Report, error) {
	phase := func(name string, do func()) {
		began := time.Now()
		r.phase.Store(&name)
		do()
		r.report.Phases = append(r.report.Phases, Phase{name, time.Since(began)})
	}
	var first, flushers []Component
	for _, c := range r.startedSoFar() {
		if _, flushes := c.(Flusher); flushes {
			flushers = append(flushers, c)
		} else {
			first = append(first, c)
		}
	}
	phase("components", func() {
		budget := r.times.budget()
		withdrawn := make(chan struct{})
		go func() {
			defer close(withdrawn)
			r.withdraw(budget.Work)
		}()
		r.stopComponents(first, budget, componentsEnd, withdrawn)
		<-withdrawn
	})
	phase("executors", func() { r.callHooks(r.app.executors, componentsEnd, executorsEnd) })
	phase("release", func() {
		r.callHooks(r.app.flushes, executorsEnd, flushHooksEnd)
		r.stopComponents(flushers, r.times.flusherBudget(), releaseEnd, nil)
	})
	phase("close", func() {
		r.awaitChecks()
		r.callHooks(r.app.resources, releaseEnd, closeEnd)
	})
	r.phase.Store(new(""))
	r.report.Duration = time.Since(r.report.Began)

	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report, errors.Join(r.errs...)
}

// stopComponents stops them all at once, but servers only after the withdrawal. It gives up on them at the
// given fraction of the reserve. A start that was cut short is unwound one by one instead, in reverse.
func (r *run) stopComponents(components []Component, budget Budget, end float64, withdrawn <-chan struct{}) {
	results := make([]<-chan error, len(components))
	summaries := make([]chan Summary, len(components))
	for i, c := range slices.Backward(components) {
		summaries[i] = make(chan Summary, 1)
		stopped := make(chan struct{})
		results[i] = guard.Go(func() error {
			defer close(stopped)
			var waited []Phase
			if server, serves := c.(*Server); serves {
				close(server.withdrawing)
				<-withdrawn
				waited = []Phase{{"withdraw", time.Since(r.report.Began)}}
			}
			s, err := c.Stop(budget)
			s.Phases = append(waited, s.Phases...)
			summaries[i] <- s
			return err
		})
		if !r.wasReady.Load() {
			select {
			case <-stopped:
			case <-budget.Work.Done():
			}
		}
	}
	limit := r.times.until(end)
	for i, c := range components {
		err := await(limit, results[i])
		var s Summary
		select {
		case s = <-summaries[i]:
		default:
		}
		r.account(c.Name(), s, err)
	}
}

func (r *run) account(name string, s Summary, err error) {
	s.Name = name
	r.report.Components = append(r.report.Components, s)
	r.stoppedIn = append(r.stoppedIn, *r.phase.Load())
	r.record(s.err(err))
	s.log(r.logger)
}

// callHooks calls hooks in reverse order. Each may use all the time that is left, except for an
// equal slice of the phase's reserve for each that follows. Its context ends half-way through its own slice.
func (r *run) callHooks(hooks []hook, from, to float64) {
	slice := (to - from) / float64(len(hooks))
	for i, h := range slices.Backward(hooks) {
		end := to - slice*float64(i)
		work, limit := r.times.until(end-slice/2), r.times.until(end)
		if h.executor != nil {
			r.account(h.name, h.executor.stop(work, limit), nil)
		} else if err := await(limit, guard.Go(func() error { return h.call(work) })); err != nil {
			r.record(fmt.Errorf("%s: %w: %w", h.name, ErrUnclean, err))
		}
	}
}

// awaitChecks gives checks, which the trigger has cancelled, a moment to let go of the resources.
func (r *run) awaitChecks() {
	limit, cancel := context.WithTimeout(r.times.until(releaseEnd), 100*time.Millisecond)
	defer cancel()
	_ = await(limit, guard.Go(func() error { r.checking.Wait(); return nil }))
}
