//go:build unix

package scheduler

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
	"github.com/lastcall/lastcall/internal/fleet"
)

type fault struct {
	signal      fleet.Signal
	worker      string
	from, until time.Duration
}

// injectFaults goes on for d, and then until the faults have had every effect
// that the checks rely on: on a busy machine one can miss its run.
func (r *rig) injectFaults(seed uint64, d time.Duration) {
	random, began := rand.New(rand.NewPCG(seed, 0)), time.Now()
	signals := []fleet.Signal{fleet.Term, fleet.Kill, fleet.Stop}
	for round := 0; ; round++ {
		random.Shuffle(len(signals), func(i, j int) { signals[i], signals[j] = signals[j], signals[i] })
		for _, signal := range signals {
			switch unproven := r.unproven(); {
			case time.Since(began) > d && unproven == "":
				return
			case time.Since(began) > d+2*patience:
				r.t.Errorf("the run proves too little: %s", unproven)
				return
			}
			r.inject(signal, r.names[round%len(r.names)], time.Duration(random.IntN(150))*time.Millisecond)
		}
	}
}

// unproven names an effect that no fault has had yet, if there is one.
func (r *rig) unproven() string {
	for _, name := range r.jobs {
		if len(r.eventsOf(record.Refused, name)) == 0 {
			return "the database refused no former holder of " + name
		}
		if !slices.ContainsFunc(cutShort(r.eventsOf(record.Start, name)), func(c takeover) bool { return r.struck(c.from.Worker, fleet.Kill, c.from.At, c.by.At) }) {
			return "no run of " + name + " was taken over after a kill"
		}
	}
	return ""
}

func (r *rig) struck(worker string, signal fleet.Signal, from, until time.Duration) bool {
	return slices.ContainsFunc(r.faults, func(f fault) bool {
		return f.worker == worker && f.signal == signal && f.from < until && f.until > from
	})
}

// inject signals the name's next holder, once that has worked for delay.
func (r *rig) inject(signal fleet.Signal, name string, delay time.Duration) {
	held, ok := r.awaitEvent(patience, func(e record.Event) bool { return e.Kind == record.Working && e.Name == name })
	if !ok {
		r.t.Fatalf("nobody works under %s", name)
	}
	time.Sleep(held.At + delay - record.Now())
	w, from := r.workers[held.Worker], record.Now()
	must(r.t, w.Signal(signal))
	if signal == fleet.Stop {
		// The wait is bounded because a worker frozen in its commit keeps its successor waiting.
		r.awaitEvent(3*record.TTL, func(e record.Event) bool { return e.Kind == record.Wrote && e.Name == name && e.Token > held.Token })
		time.Sleep(from + record.TTL*11/10 - record.Now())
		must(r.t, w.Signal(fleet.Cont))
	} else {
		if exit := r.awaitExit(w); signal == fleet.Term && exit.Err != nil {
			r.t.Errorf("%s did not stop cleanly: %v", w.Name, exit.Err)
		}
		r.start(w.skew)
	}
	r.faults = append(r.faults, fault{signal, w.Name, from, record.Now()})

	// Let the ticks that were hit complete, so that none uses up its takeovers.
	for _, job := range r.jobs {
		if starts := r.eventsOf(record.Start, job); len(starts) > 0 {
			r.awaitTickOf(job, time.Unix(0, starts[len(starts)-1].Wall-1))
		}
	}
}

// awaitEvent returns the first matching event that is recorded from now on.
func (r *rig) awaitEvent(limit time.Duration, match func(record.Event) bool) (found record.Event, ok bool) {
	seen := len(r.events())
	ok = eventually(limit, 10*time.Millisecond, func() bool {
		fresh := r.events()[seen:]
		seen += len(fresh)
		i := slices.IndexFunc(fresh, match)
		if i >= 0 {
			found = fresh[i]
		}
		return i >= 0
	})
	return found, ok
}
