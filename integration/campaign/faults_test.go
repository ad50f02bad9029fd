package campaign_test

import (
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/fleet"
)

// fault is one entry of the schedule.
type fault struct {
	kind string
	// victim is the one worker that it harms, or everyone, or nobody.
	victim       string
	began, ended time.Time
	stall        stall
	// ousts is set if it can cost a running worker its partitions.
	ousts bool
}

// stall has the times from a fault's end until all that was sent by then has taken effect, and until the job has begun
// another run. The outbox's is the longer of its waits for what it held at the fault's end, and for those effects' events.
type stall struct{ effects, outbox, job time.Duration }

func (s stall) String() string {
	return fmt.Sprintf("effects %.1f s, outbox %.1f s, job %.1f s", s.effects.Seconds(), s.outbox.Seconds(), s.job.Seconds())
}

const everyone, nobody = "everyone", ""

type faultKind struct {
	name   string
	inject func(*fault)
}

func (r *rig) inject(kind faultKind) {
	time.Sleep(r.between(200*time.Millisecond, time.Second))
	f := &fault{kind: kind.name, began: time.Now()}
	r.faults = append(r.faults, f)
	kind.inject(f)
	f.ended = time.Now()
	if !r.recover(f) && r.flaw == "" {
		r.t.Fatalf("the fleet did not recover from %s within %v", kind.name, patience)
	}
}

// recover waits out the fault's stalls, and notes them.
func (r *rig) recover(f *fault) bool {
	applied, enqueuedBy := r.appliedSoFar(), []time.Time{f.ended}
	return r.await(func() bool {
		s := &f.stall
		if s.effects == 0 && applied() {
			s.effects, enqueuedBy = time.Since(f.ended), append(enqueuedBy, time.Now())
		}
		if len(enqueuedBy) > 0 && r.count("SELECT count(*) FROM lastcall_outbox WHERE created_at < $1", enqueuedBy[0].UnixMicro()) == 0 {
			s.outbox, enqueuedBy = max(s.outbox, time.Since(enqueuedBy[0])), enqueuedBy[1:]
		}
		var began time.Time
		if s.job == 0 && r.db.Get(&began, "SELECT min(began) FROM ticks WHERE began > $1", f.ended) == nil {
			s.job = began.Sub(f.ended)
		}
		return s.effects > 0 && s.job > 0 && len(enqueuedBy) == 0
	})
}

func (r *rig) between(least, most time.Duration) time.Duration {
	return least + time.Duration(r.random.Int64N(int64(most-least)))
}

func (r *rig) faultKinds() []faultKind {
	const silent, slow = `{"timeout": 0}`, `{"latency": 300, "jitter": 200}`
	network := func(toDatabase bool, toxic, attributes string) func(*fault) {
		return func(f *fault) {
			w := r.workers[r.random.IntN(len(r.workers))]
			link := map[bool]*link{false: w.toBroker, true: w.toDatabase}[toDatabase]
			f.victim, f.ousts = w.Name, !toDatabase
			r.withDeploy(r.between(time.Second, lease+2*time.Second), func(wait func()) { link.spoil(toxic, attributes, wait) })
		}
	}
	kinds := []faultKind{
		{"SIGTERM", r.replace},
		{"SIGKILL", func(f *fault) { r.kill(f, r.anyButVeteran()) }},
		{"SIGKILL during a stop", func(f *fault) {
			w := r.anyButVeteran()
			w.toDatabase.spoil("latency", slow, func() { // or the stop would be over in milliseconds
				time.Sleep(2 * burstEvery)
				must(r.t, w.Signal(fleet.Term))
				time.Sleep(r.between(0, 2*time.Second))
				r.kill(f, w)
			})
		}},
		{"SIGSTOP", r.freeze},
		{"scale up", func(*fault) { r.start(); r.start() }},
		{"scale down", func(*fault) {
			for r.end(r.anyButVeteran(), fleet.Term); len(r.workers) > 2; {
				r.end(r.anyButVeteran(), fleet.Term)
			}
			if len(r.workers) < 2 {
				r.start()
			}
		}},
		{"silent broker", network(false, "timeout", silent)},
		{"slow broker", network(false, "latency", slow)},
		{"silent database", network(true, "timeout", silent)},
		{"slow database", network(true, "latency", slow)},
		{"broker restart", func(f *fault) {
			f.victim, f.ousts = everyone, true
			must(r.t, r.cluster.restart(r.t.Context(), r.random.IntN(6)))
		}},
		{"database restart", func(f *fault) {
			f.victim = everyone
			r.withDeploy(r.between(time.Millisecond, 3*time.Second), func(wait func()) { must(r.t, r.postgres.RestartAround(r.t.Context(), wait)) })
		}},
		{"unwritable dead-letter topic", func(f *fault) {
			f.victim = everyone
			r.withDeploy(r.between(2*time.Second, 4*time.Second), func(wait func()) {
				must(r.t, r.cluster.setWritable(r.Dead, false))
				wait()
				must(r.t, r.cluster.setWritable(r.Dead, true))
			})
		}},
		{"partition added", r.addPartition},
	}
	if r.cluster.moveLeaders != nil {
		kinds = append(kinds, faultKind{"leader and coordinator move", func(f *fault) {
			f.victim, f.ousts = everyone, true
			must(r.t, r.cluster.moveLeaders(r.t.Context(), r.In))
		}})
	}
	return kinds
}

// withDeploy gives during a wait of the given length. One time in three a worker gets SIGTERM in that wait, and is replaced after the fault.
func (r *rig) withDeploy(length time.Duration, during func(wait func())) {
	deploys, w := r.random.IntN(3) == 0, r.anyButVeteran()
	during(func() {
		until := time.Now().Add(length)
		if time.Sleep(length / 3); deploys {
			r.end(w, fleet.Term)
		}
		time.Sleep(time.Until(until))
	})
	if deploys {
		r.start()
	}
}

func (r *rig) anyButVeteran() *replica { return r.workers[1+r.random.IntN(len(r.workers)-1)] }

func (r *rig) replace(*fault) {
	r.end(r.anyButVeteran(), fleet.Term)
	r.start()
}

// kill restarts the worker after a second, as a supervisor would.
func (r *rig) kill(f *fault, w *replica) {
	f.victim = w.Name
	r.end(w, fleet.Kill)
	time.Sleep(time.Second)
	r.start()
}

func (r *rig) freeze(f *fault) {
	w := r.workers[r.random.IntN(len(r.workers))]
	f.victim, f.ousts = w.Name, true
	must(r.t, w.Signal(fleet.Stop))
	time.Sleep(lease + r.between(500*time.Millisecond, 2*time.Second))
	must(r.t, w.Signal(fleet.Cont))
}

func (r *rig) addPartition(*fault) {
	r.load.mu.Lock()
	defer r.load.mu.Unlock()
	r.partitions++
	must(r.t, r.cluster.growTopic(r.In, r.partitions))
	time.Sleep(500 * time.Millisecond) // for every broker or name server to know of it, before a publisher asks one
	_ = r.load.publisher.Close()
	r.load.publisher = r.newPublisher()
	r.load.epoch++
	r.load.mu.Unlock()
	time.Sleep(time.Second) // for events to reach it
	r.load.mu.Lock()
}
