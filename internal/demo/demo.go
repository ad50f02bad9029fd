// Package demo restarts real worker processes under load, and counts what they
// lost, repeated or reordered. [Run] is the command "lastcall demo"; acceptance
// tests drive the same [Rig] harder.
package demo

import (
	"context"
	"errors"
	"fmt"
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
// out, ending with the tally. The result is nil only if the tally is perfect and
// every stop was clean. However it ends, it first removes all that it made.
func Run(ctx context.Context, config Config, out io.Writer) error {
	rig, err := NewRig(ctx, config)
	if err != nil {
		return err
	}
	d := &display{out: out, began: time.Now()}
	d.intro(rig)

	stops, err := restartAll(ctx, rig, d)
	var result Result
	if err == nil {
		result, err = rig.Finish(ctx)
	}
	closeErr := rig.Close()
	if err != nil {
		return errors.Join(err, closeErr)
	}
	d.outro(result)
	return errors.Join(verdict(result, stops), closeErr)
}

func restartAll(ctx context.Context, rig *Rig, d *display) (stops []Stop, err error) {
	start := func(n int) error {
		started, err := rig.Start(ctx, n)
		for _, p := range started {
			d.event("%s is consuming (pid %d)", p.Name, p.PID)
		}
		return err
	}
	if err := start(replicas); err != nil {
		return nil, err
	}

	var progress sync.WaitGroup
	defer progress.Wait()
	restarting, done := context.WithCancel(ctx)
	defer done()
	progress.Go(func() { d.progress(restarting, rig) })

	if err := rig.Work(ctx, interlude); err != nil {
		return nil, err
	}
	for _, p := range rig.Workers() {
		stop, err := end(ctx, rig, d, p)
		if err != nil {
			return nil, err
		}
		stops = append(stops, stop)
		if err := start(1); err != nil {
			return nil, err
		}
		if err := rig.Work(ctx, interlude); err != nil {
			return nil, err
		}
	}
	return stops, nil
}

func end(ctx context.Context, rig *Rig, d *display, p *fleet.Process) (Stop, error) {
	if rig.config.Kill {
		d.event("SIGKILL to %s; %s", p.Name, rig.broker.traits().afterKill)
		_, err := rig.Stop(ctx, fleet.Kill, p)
		return Stop{Worker: p.Name}, err
	}
	d.event("SIGTERM to %s", p.Name)
	stopped, err := rig.Stop(ctx, fleet.Term, p)
	if err != nil {
		return Stop{}, err
	}
	d.stop(stopped[0])
	return stopped[0], nil
}

// verdict returns all that keeps a finished run from being a success.
func verdict(result Result, restarts []Stop) error {
	errs := []error{result.Unclean}
	t := result.Tally
	if result.Effects != nil { // a kill may repeat a delivery, but not its effect
		t.Repeated = result.Effects.Twice
	}
	if t.Sent == 0 {
		errs = append(errs, errors.New("nothing was sent"))
	} else if t != (Tally{Sent: t.Sent}) || result.Ticks != nil && *result.Ticks != (Ticks{}) {
		errs = append(errs, fmt.Errorf("the promise was broken: %v", result))
	}
	if len(restarts) == 0 {
		errs = append(errs, errors.New("nothing was restarted"))
	}
	for _, s := range restarts {
		errs = append(errs, s.Err)
	}
	return errors.Join(errs...)
}
