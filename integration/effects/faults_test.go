package effects

import (
	"slices"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/fleet"
)

// killDuring sends the events in [from, to), and kills and replaces the worker
// that applies one in their midst. Its other messages are wherever they happen to be.
func (r *rig) killDuring(from, to int) {
	start, began := len(r.record()), time.Now()
	bait := event(from + (to-from)/3)
	for bait.copyKey() != "" {
		bait++
	}
	rest := load(r.In, int(bait), to)
	rest[0].Headers = []consumer.Header{{Key: baitHeader, Value: []byte("1")}}
	r.send(append(load(r.In, from, int(bait)), rest...)...)

	pid := r.awaitEntry("the bait to be applied", start, func(e entry) bool { return e.event == bait && e.acked() }).pid
	i := slices.IndexFunc(r.workers, func(p *fleet.Process) bool { return p.PID == pid })
	r.kill(r.workers[i])
	r.workers[i] = r.start()
	r.killed[pid] = true

	r.awaitAcks("kill", start, began, from, to)
	r.awaitWorkers()
}

// restartDatabaseDuring sends the events in [from, to), and restarts the database
// once they are being applied. Half of them trickle in meanwhile, so that some
// meet the outage however fast the workers are.
func (r *rig) restartDatabaseDuring(from, to int) {
	start, began := len(r.record()), time.Now()
	next := (from + to) / 2
	r.send(load(r.In, from, next)...)
	r.awaitEntry("the load to be taken up", start, func(e entry) bool { return e.event >= event(from) && e.acked() })

	restarted := make(chan error, 1)
	go func() { restarted <- r.server.Restart(r.t.Context()) }()
	for ; len(restarted) == 0 && next < to-1; next++ {
		r.send(load(r.In, next, next+1)...)
		time.Sleep(50 * time.Millisecond)
	}
	must(r.t, <-restarted)
	r.send(load(r.In, next, to)...)

	r.awaitAcks("restart", start, began, from, to)
	if !slices.ContainsFunc(r.record()[start:], func(e entry) bool { return e.outcome == postponed }) {
		r.t.Error("no message was postponed by the outage")
	}
}

// awaitAcks waits until the store has acked every event in [from, to), and logs
// the rate and the longest time in which it acked nothing.
func (r *rig) awaitAcks(fault string, start int, began time.Time, from, to int) {
	seen, last, stall := map[event]bool{}, began, time.Duration(0)
	r.awaitEntry("every event to be acked after the "+fault, start, func(e entry) bool {
		if e.acked() && e.event >= event(from) {
			seen[e.event], last, stall = true, e.at, max(stall, e.at.Sub(last))
		}
		return len(seen) == to-from
	})
	took := last.Sub(began)
	r.t.Logf("%s: %d events in %.1f s, %.0f/s; longest stall %.1f s", fault, to-from, took.Seconds(), float64(to-from)/took.Seconds(), stall.Seconds())
}
