// Package lifecycle runs a process's components and stops them in a fixed
// order, inside one time budget:
//
//  1. Components stop, all at once. A consumer pauses its fetching, finishes what
//     is in flight, settles it, commits and leaves its group.
//  2. Executors stop, since until now components could still give them work.
//  3. Flushers, such as an outbox, send on what all of those have written.
//  4. Resources close, in reverse order of registration.
//
// The order does not depend on the order of the calls that wire an [App]. A
// step that hangs is left behind when its time is up, and the next still runs.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// Component is a part of the process that takes in work, such as a consumer.
type Component interface {
	// Name identifies the component in logs, errors and the report.
	Name() string
	// Start returns once the component runs. ctx bounds only the start, and
	// after an error nothing may be left running. A component that cannot go on
	// later calls fail, which begins the stop.
	Start(ctx context.Context, fail func(error)) error
	// Stop is called once after a successful Start. It drains the component and
	// returns by the end of b.Leave. The error gives the cause of what the
	// summary lists as left, or any other failure.
	Stop(b Budget) (Summary, error)
}

// Flusher is a component that sends on what others write. It runs through the
// stop of the other components and the executors, and is stopped after them.
type Flusher interface {
	Component
	// Flushes does nothing; having it marks the type.
	Flushes()
}

// Config sets up an [App]. The zero value suits a default Kubernetes pod.
type Config struct {
	// Grace is the pod's terminationGracePeriodSeconds. Default: 30 s.
	Grace time.Duration
	// PreStop is how long the pod's preStop hook sleeps. The process cannot see
	// that sleep, and it spends the same grace, so it is taken off the budget.
	// Default: a third of Grace, at most 10 s, in case there is one that nobody
	// declared. [NoPreStop] gives the stop the whole grace.
	PreStop time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// NoPreStop is the [Config.PreStop] of a pod that has no preStop sleep.
const NoPreStop time.Duration = -1

// minBudget is the shortest stop that leaves time for a commit.
const minBudget = time.Second

// budget returns the time from the first trigger to the exit.
func (c Config) budget() (time.Duration, error) {
	grace := cmp.Or(c.Grace, 30*time.Second)
	preStop := max(cmp.Or(c.PreStop, min(grace/3, 10*time.Second)), 0)
	if grace-preStop < minBudget {
		return 0, fmt.Errorf("lifecycle: Grace %v less PreStop %v leaves under %v for the stop", grace, preStop, minBudget)
	}
	return grace - preStop, nil
}

// App is one process. Wire it, then call [App.Run] once. Wiring it after that panics.
type App struct {
	config Config
	logger *slog.Logger

	mu         sync.Mutex
	ran        bool
	components []Component
	executors  []hook
	resources  []hook
	report     Report
}

type hook struct {
	name string
	call func(context.Context) error
}

// New returns an App with nothing in it. [App.Run] checks the configuration.
func New(config Config) *App {
	return &App{config: config, logger: cmp.Or(config.Logger, slog.Default())}
}

// Add registers components. They start in this order and stop together, but for each [Flusher].
func (a *App) Add(components ...Component) {
	a.wire(func() { a.components = append(a.components, components...) })
}

// Executor registers a pool that components give work to. shutdown is called
// after the last commit; it should finish the pool's work, or return when its
// context ends. Executors stop one by one, the last registered first.
func (a *App) Executor(name string, shutdown func(context.Context) error) {
	a.wire(func() { a.executors = append(a.executors, hook{"executor " + name, shutdown}) })
}

// Resource registers something to close at the very end, such as a database or
// a publisher. Resources close one by one, the last registered first, also
// after a failed start.
func (a *App) Resource(name string, resource io.Closer) {
	a.wire(func() {
		a.resources = append(a.resources, hook{"resource " + name, func(context.Context) error { return resource.Close() }})
	})
}

func (a *App) wire(register func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ran {
		panic("lifecycle: App wired after Run")
	}
	register()
}

// Run starts the components and blocks until SIGTERM, SIGINT, the end of ctx or
// a component's failure. It then runs the stop, and returns inside the budget.
// A second signal interrupts running work at once; what has finished is still committed.
//
// The result is nil only if nothing failed, nothing was interrupted or
// abandoned, and every last commit was accepted. See [ErrUnclean] and [App.Report].
func (a *App) Run(ctx context.Context) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)
	return a.run(ctx, signals)
}

// RunAlone runs one component, without signal handling, until ctx ends or it
// fails, and then stops it within stopTimeout. It is the body of a component's
// own Run method.
func RunAlone(ctx context.Context, c Component, stopTimeout time.Duration, logger *slog.Logger) error {
	a := New(Config{Grace: stopTimeout, PreStop: NoPreStop, Logger: logger})
	a.Add(c)
	return a.run(ctx, nil)
}

// Report returns the account of the stop. It is empty until Run has returned.
func (a *App) Report() Report {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.report
}

func (a *App) run(ctx context.Context, signals <-chan os.Signal) error {
	a.mu.Lock()
	again := a.ran
	a.ran = true
	a.mu.Unlock()
	if again {
		return errors.New("lifecycle: Run called twice")
	}
	total, err := a.config.budget()
	r := newRun(a, cmp.Or(total, maxReserve))
	defer r.close()
	if err != nil { // nothing starts, but what is registered still closes
		r.record(err)
		r.trigger("bad configuration")
	}
	go r.watch(ctx, signals)
	r.start()
	<-r.running.Done()
	report, err := r.stop()
	report.log(a.logger, err)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.report = report
	return err
}
