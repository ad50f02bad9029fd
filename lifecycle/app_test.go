package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is an App whose parts write what happens to them in a log.
type rig struct {
	*App
	signals chan os.Signal
	mu      sync.Mutex
	events  []string
}

func newRig(config Config) *rig {
	config.Logger = slog.New(slog.DiscardHandler)
	return &rig{App: New(config), signals: make(chan os.Signal, 2)}
}

func (r *rig) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

func (r *rig) expect(t *testing.T, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.events, want) {
		t.Errorf("got %q, want %q", r.events, want)
	}
}

func (r *rig) signalAfter(delays ...time.Duration) {
	for _, d := range delays {
		time.AfterFunc(d, func() { r.signals <- syscall.SIGTERM })
	}
}

type closer func() error

func (c closer) Close() error { return c() }

func (r *rig) resource(name string) {
	r.Resource(name, closer(func() error { r.note("close " + name); return nil }))
}

type part struct {
	rig   *rig
	name  string
	start func(context.Context, func(error)) error
	stop  func(Budget) (Summary, error)
}

func (p part) Name() string { return p.name }

func (p part) Start(ctx context.Context, fail func(error)) error {
	if p.start != nil {
		return p.start(ctx, fail)
	}
	return nil
}

func (p part) Stop(b Budget) (Summary, error) {
	defer p.rig.note("stop " + p.name)
	if p.stop != nil {
		return p.stop(b)
	}
	return Summary{Committed: true}, nil
}

type flusher struct{ part }

func (flusher) Flushes() {}

func taking(d time.Duration) func(Budget) (Summary, error) {
	return func(Budget) (Summary, error) { time.Sleep(d); return Summary{Finished: 1, Committed: true}, nil }
}

func TestOrderDoesNotDependOnWiring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		r.Add(flusher{part{rig: r, name: "outbox"}}, part{rig: r, name: "slow", stop: taking(3 * time.Second)})
		r.resource("db")
		r.Executor("pool", func(context.Context) error { r.note("stop pool"); time.Sleep(time.Second); return nil })
		r.resource("producer")
		r.Add(part{rig: r, name: "quick", stop: taking(2 * time.Second)})
		r.signalAfter(time.Hour)
		if err := r.run(t.Context(), r.signals); err != nil {
			t.Fatal(err)
		}
		r.expect(t, "stop quick", "stop slow", "stop pool", "stop outbox", "close producer", "close db")
		report := r.Report()
		want := []Phase{{"components", 3 * time.Second}, {"executors", time.Second}, {"release", 0}, {"close", 0}}
		if !slices.Equal(report.Phases, want) || report.Duration != 4*time.Second || report.Components[0].Name != "slow" || !strings.HasPrefix(report.Trigger, "signal") {
			t.Errorf("report %+v", report)
		}
	})
}

func TestStopEndsInsideItsBudgetWhateverHangs(t *testing.T) {
	for _, c := range []struct {
		config Config
		budget time.Duration
	}{
		{Config{}, 20 * time.Second},
		{Config{Grace: 45 * time.Second, PreStop: 5 * time.Second}, 40 * time.Second},
		{Config{Grace: time.Second, PreStop: NoPreStop}, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, never := newRig(c.config), make(chan struct{})
			defer close(never)
			r.Add(part{rig: r, name: "stuck", stop: func(Budget) (Summary, error) { <-never; return Summary{}, nil }})
			r.Executor("pool", func(context.Context) error { <-never; return nil })
			r.resource("db")
			r.Resource("panicky", closer(func() error { panic("oops") }))
			r.Resource("producer", closer(func() error { <-never; return nil }))
			r.signalAfter(time.Millisecond)
			began := time.Now()
			err := r.run(t.Context(), r.signals)
			if took := time.Since(began); took >= c.budget || took < c.budget*3/4 {
				t.Errorf("took %v of %v", took, c.budget)
			}
			r.expect(t, "close db")
			for _, name := range []string{"stuck", "executor pool", "resource producer", "oops"} {
				if !errors.Is(err, ErrUnclean) || !strings.Contains(err.Error(), name) {
					t.Errorf("%q does not name %s", err, name)
				}
			}
		})
	}
}

func TestSecondSignalInterruptsWorkAndLeavesTimeToCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		began := time.Now()
		r.Add(part{rig: r, name: "busy", stop: func(b Budget) (Summary, error) {
			<-b.Work.Done()
			if took := time.Since(began); took != 2*time.Second {
				t.Errorf("work was interrupted after %v", took)
			}
			time.Sleep(2 * time.Second)
			return Summary{Interrupted: []Work{{Topic: "orders", Partition: 1, Offset: 7}}, Committed: b.Commit.Err() == nil}, nil
		}})
		r.signalAfter(time.Second, 2*time.Second)
		err := r.run(t.Context(), r.signals)
		if err == nil || err.Error() != "busy: unclean stop: interrupted orders/1@7" || !r.Report().Components[0].Committed {
			t.Errorf("got %v and %+v", err, r.Report())
		}
	})
}

func TestOneRequestThatArrivesSeveralWaysCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		r.Add(part{rig: r, name: "busy", stop: func(b Budget) (Summary, error) {
			time.Sleep(10 * time.Second)
			return Summary{}, b.Work.Err()
		}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r.signalAfter(time.Second+time.Millisecond, time.Second+2*time.Millisecond)
		if err := r.run(ctx, r.signals); err != nil {
			t.Fatal(err)
		}
	})
}

func TestFailureBeginsTheStop(t *testing.T) {
	cause := errors.New("broken")
	for name, c := range map[string]struct {
		start func(context.Context, func(error)) error
		want  []string
	}{
		"at start": {func(context.Context, func(error)) error { return cause }, []string{"stop a", "close db"}},
		"later": {func(_ context.Context, fail func(error)) error {
			time.AfterFunc(time.Hour, func() { fail(cause) })
			return nil
		}, []string{"stop b", "stop a", "close db"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(Config{})
			r.resource("db")
			r.Add(part{rig: r, name: "a", stop: taking(time.Second)}, part{rig: r, name: "b", start: c.start})
			if err := r.run(t.Context(), nil); !errors.Is(err, cause) || err.Error() != "b: broken" {
				t.Errorf("%s: got %v", name, err)
			}
			r.expect(t, c.want...)
		})
	}
}

func TestSignalDuringStartUnwinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		r.Add(part{rig: r, name: "a"},
			part{rig: r, name: "b", start: func(ctx context.Context, _ func(error)) error { <-ctx.Done(); return ctx.Err() }},
			part{rig: r, name: "c"})
		r.signalAfter(time.Second)
		if err := r.run(t.Context(), r.signals); err != nil {
			t.Fatal(err)
		}
		r.expect(t, "stop a")
	})
}

func TestBudgetThatCannotFitIsRefused(t *testing.T) {
	for _, config := range []Config{{Grace: 30}, {Grace: -time.Second}, {PreStop: 30 * time.Second}} {
		r := newRig(config)
		r.Add(part{rig: r, name: "a"})
		r.resource("db")
		if err := r.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "PreStop") {
			t.Errorf("%+v: got %v", config, err)
		}
		r.expect(t, "close db")
	}
}

func TestRealSignalStops(t *testing.T) {
	r := newRig(Config{})
	r.Add(part{rig: r, name: "a", start: func(context.Context, func(error)) error {
		self, err := os.FindProcess(os.Getpid())
		if err != nil {
			return err
		}
		return self.Signal(syscall.SIGTERM)
	}})
	if err := r.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.expect(t, "stop a")
	if err := r.Run(t.Context()); err == nil {
		t.Error("a second Run was accepted")
	}
}
