// Package lifecycle starts and stops a whole process in a fixed order, whatever
// the order of the calls that wire its [App].
//
// The start runs the checks, then the components, then the servers. Only then is
// the process ready, and it joins its registries last. The stop has one time budget:
//
//  1. Readiness fails and the instance leaves its registries. Components stop, all
//     at once: a consumer pauses its fetching, finishes what is in flight, settles
//     it, commits and leaves its group. Servers drain once routers have forgotten them.
//  2. Executors stop, since until now components could still give them work.
//  3. Flushes, such as an outbox's, send on what all of those have written.
//  4. Resources close, in reverse order of registration, and the probes last.
//
// A step that hangs is left behind when its time is up, and the next still runs.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/telemetry"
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

// App is one process. Wire it, then call [App.Run] once. Wiring it after that panics.
type App struct {
	config Config
	logger *slog.Logger

	mu           sync.Mutex
	checks       []*checker
	components   []Component
	servers      []*Server
	registrars   []Registrar
	executors    []hook
	flushes      []hook
	resources    []hook
	stoppedEarly bool
	current      *run
	report       Report
}

type hook struct {
	name string
	// One of these is set.
	call     func(context.Context) error
	executor *Executor
}

// New returns an App with nothing in it. [App.Run] checks the configuration.
func New(config Config) *App {
	return &App{config: config, logger: cmp.Or(config.Logger, slog.Default())}
}

// Check adds checks. Nothing starts until the required ones have passed.
func (a *App) Check(checks ...Check) {
	a.wire(func() {
		for _, c := range checks {
			a.checks = append(a.checks, &checker{Check: c})
		}
	})
}

// Add registers components. They start in this order, but each [Server] after
// the rest. They stop together, but for each Server and [Flusher].
func (a *App) Add(components ...Component) {
	a.wire(func() {
		for _, c := range components {
			if server, serves := c.(*Server); serves {
				a.servers = append(a.servers, server)
			} else {
				a.components = append(a.components, c)
			}
		}
	})
}

// Register lists the instance in a registry, as the last step of the start. A failure fails the start.
func (a *App) Register(registrar Registrar) {
	a.wire(func() { a.registrars = append(a.registrars, registrar) })
}

// Executor registers a pool of your own, as [App.NewExecutor] does ours. shutdown
// is called after the last commit; it should finish the pool's work, or return when its
// context ends. Executors stop one by one, the last registered first.
func (a *App) Executor(name string, shutdown func(context.Context) error) {
	a.wire(func() { a.executors = append(a.executors, hook{name: "executor " + name, call: shutdown}) })
}

// Flush registers a hook that writes out a buffer. Hooks run after the executors
// and before any outbox is flushed or resource closed, the last registered first.
func (a *App) Flush(name string, flush func(context.Context) error) {
	a.wire(func() { a.flushes = append(a.flushes, hook{name: "flush " + name, call: flush}) })
}

// Resource registers something to close at the very end, such as a database or
// a publisher. Resources close one by one, the last registered first, also
// after a failed start.
func (a *App) Resource(name string, resource io.Closer) {
	a.wire(func() {
		a.resources = append(a.resources, hook{name: "resource " + name, call: func(context.Context) error { return resource.Close() }})
	})
}

func (a *App) wire(register func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != nil {
		panic("lifecycle: App wired after Run")
	}
	register()
}

// Run starts the process and blocks until SIGTERM, SIGINT, the end of ctx,
// [App.Stop], /offline or a component's failure. It then runs the stop, and returns inside the budget.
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

// Stop begins the stop, unless it has begun, and does not wait for it. Before Run, it makes Run start nothing.
func (a *App) Stop() {
	a.mu.Lock()
	r := a.current
	a.stoppedEarly = true
	a.mu.Unlock()
	if r != nil {
		r.trigger("Stop")
	}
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
	if a.current != nil {
		a.mu.Unlock()
		return errors.New("lifecycle: Run called twice")
	}
	r, err := newRun(a, telemetry.From(ctx).Scope())
	a.current = r
	stoppedEarly := a.stoppedEarly
	a.mu.Unlock()

	drill.Tell(drill.Notice{Grace: r.config.Grace, Budget: r.total})
	stopProbes := func() {}
	if err == nil {
		stopProbes, err = r.serveProbes()
	}
	defer stopProbes()
	switch {
	case err != nil:
		r.record(err)
		r.trigger("bad configuration")
	case stoppedEarly:
		a.Stop()
	}
	go r.watch(ctx, signals)
	r.start()
	<-r.running.Done()
	report, err := r.stop()
	report.log(a.logger, err)
	drill.TellStop(report, err)
	r.export(err)
	r.times.release()

	a.mu.Lock()
	defer a.mu.Unlock()
	a.report = report
	close(r.over)
	return err
}
