package campaign_test

import (
	"time"

	"github.com/lastcall/lastcall/internal/fleet"
)

// fault is one entry of the schedule.
type fault struct {
	kind string
	// victim is the one worker that it harms, or everyone, or nobody.
	victim       string
	began, ended time.Time
	// stall runs from its end until all that was sent by then has taken effect.
	stall time.Duration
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
	recovered := r.catchUp()
	if f.stall = time.Since(f.ended); !recovered && r.flaw == "" {
		r.t.Fatalf("the fleet did not recover from %s within %v", kind.name, patience)
	}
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
			f.victim = w.Name
			r.withDeploy(r.between(time.Second, lease+2*time.Second), func(wait func()) { link.spoil(toxic, attributes, wait) })
		}
	}
	kinds := []faultKind{
		{"SIGTERM", r.replace},
		{"SIGKILL", r.kill},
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
			f.victim = everyone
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
			f.victim = everyone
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
func (r *rig) kill(f *fault) {
	w := r.anyButVeteran()
	f.victim = w.Name
	r.end(w, fleet.Kill)
	time.Sleep(time.Second)
	r.start()
}

func (r *rig) freeze(f *fault) {
	w := r.workers[r.random.IntN(len(r.workers))]
	f.victim = w.Name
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
