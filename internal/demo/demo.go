// Package demo restarts real worker processes under load, and counts what they
// lost, repeated or reordered. [Run] is "lastcall drill", and with this package's
// own worker "lastcall demo". Acceptance tests drive the same [Rig] harder.
package demo

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/fleet"
)

const (
	replicas = 3
	// interlude is the load before the first restart and after each one.
	interlude = 2 * time.Second
)

// Run restarts three workers one by one under load, and writes what happens to
// out, ending with the tally. The error says that the run could not be finished
// or cleared away; [Result.Faults] has the verdict. However it ends, it first removes all that it made.
func Run(ctx context.Context, config Config, out io.Writer) (*Result, error) {
	rig, err := NewRig(ctx, config)
	if err != nil {
		return nil, err
	}
	d := &display{out: out, began: time.Now()}
	d.intro(rig)
	result, err := restartAll(ctx, rig, d)
	closeErr := rig.Close()
	if err != nil {
		return nil, errors.Join(err, closeErr)
	}
	d.outro(result)
	return &result, closeErr
}

func restartAll(ctx context.Context, rig *Rig, d *display) (Result, error) {
	start := func(n int) error {
		started, err := rig.Start(ctx, n)
		for _, p := range started {
			d.event("%s is consuming (pid %d)", p.Name, p.PID)
		}
		return err
	}
	if err := start(replicas); err != nil {
		return Result{}, err
	}
	for _, topic := range rig.unfed {
		d.event("no sample is for topic %q, so its handler is not tried", topic)
	}

	var progress sync.WaitGroup
	defer progress.Wait()
	running, done := context.WithCancel(ctx)
	defer done()
	progress.Go(func() { d.progress(running, rig.load) })

	if err := rig.Work(ctx, interlude); err != nil {
		return Result{}, err
	}
	for _, p := range rig.Workers() {
		if rig.counter.onlyFailures() {
			break // no restart could prove anything
		}
		if err := end(ctx, rig, d, p); err != nil {
			return Result{}, err
		}
		if err := start(1); err != nil {
			return Result{}, err
		}
		if err := rig.Work(ctx, interlude); err != nil {
			return Result{}, err
		}
	}
	return rig.Finish(ctx)
}

func end(ctx context.Context, rig *Rig, d *display, p *fleet.Process) error {
	if rig.config.Kill {
		d.event("SIGKILL to %s; %s", p.Name, rig.broker.traits().afterKill)
		_, err := rig.Stop(ctx, fleet.Kill, p)
		return err
	}
	d.event("SIGTERM to %s", p.Name)
	stopped, err := rig.Stop(ctx, fleet.Term, p)
	if err == nil {
		d.stop(stopped[0])
	}
	return err
}
