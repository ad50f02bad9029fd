//go:build unix

package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
	"github.com/lastcall/lastcall/internal/fleet"
)

// trueTime converts a reading of record.Now, to within margin.
func trueTime(at time.Duration) (wall time.Time, margin time.Duration) {
	before, now, after := record.Now(), time.Now(), record.Now()
	return now.Add(at - before), after - before + 250*time.Millisecond
}

func (r *rig) checkClocksAreSkewed() {
	clocks := r.eventsOf(record.Clock, "")
	if len(clocks) != len(r.workers) {
		r.t.Errorf("%d of %d workers told their time", len(clocks), len(r.workers))
	}
	for _, e := range clocks {
		wall, margin := trueTime(e.Since)
		if got, want := time.Unix(0, e.Wall).Sub(wall), r.workers[e.Worker].skew; (got - want).Abs() > margin+e.At-e.Since {
			r.t.Errorf("the clock of %s is off by %v, want %v", e.Worker, got, want)
		}
	}
}

// write is a row that a holder committed.
type write struct{ Tick, Token int64 }

// checkTicksCompleteOnce compares the store's results with the rows that the job wrote.
func (r *rig) checkTicksCompleteOnce(job string) {
	var writes, completions []write
	if job == record.TxJob {
		must(r.t, r.db.Select(&writes, "SELECT tick, token FROM ledger ORDER BY tick"))
	} else {
		writes = r.fencedWrites(job)
	}
	first := r.eventsOf(record.Start, job)[0].Wall / int64(time.Second)
	for i, result := range r.results[job] {
		w := write{result.Instant.Unix(), result.Token}
		if w.Tick != first+int64(i) {
			r.t.Errorf("%s: completion %d is of tick %d", job, i, w.Tick-first)
			return
		}
		if result.Error != "" || !slices.Contains(writes, w) {
			r.t.Errorf("%s: a tick ended without its write: %+v", job, result)
		}
		completions = append(completions, w)
	}
	if job == record.TxJob && !slices.Equal(writes, completions) {
		r.t.Errorf("%s: the ledger has %v, want %v", job, writes, completions)
	}
	r.t.Logf("%s: %d ticks, %d rows", job, len(completions), len(writes))
}

// takeover is two successive starts of one tick.
type takeover struct{ from, by record.Event }

// cutShort orders starts by token, since a frozen worker may record its own late.
func cutShort(starts []record.Event) (found []takeover) {
	slices.SortStableFunc(starts, func(a, b record.Event) int { return cmp.Compare(a.Token, b.Token) })
	last := map[int64]record.Event{}
	for _, e := range starts {
		if from, ok := last[e.Wall]; ok {
			found = append(found, takeover{from, e})
		}
		last[e.Wall] = e
	}
	return found
}

func (r *rig) checkStartsAreJustified(job string) {
	starts := r.eventsOf(record.Start, job)
	for _, e := range starts {
		if wall, margin := trueTime(e.At); wall.Add(margin).UnixNano() < e.Wall {
			r.t.Errorf("%s: tick %v started early, at %v", job, time.Unix(0, e.Wall), wall)
		}
	}
	asked := map[int64]time.Duration{}
	for _, e := range r.eventsOf(record.Acquire, job) {
		asked[e.Token] = e.Since
	}
	var kills, freezes, stalls int
	for _, c := range cutShort(starts) {
		switch since := asked[c.from.Token]; {
		case c.by.Token == c.from.Token || asked[c.by.Token] == 0 || since == 0:
			r.t.Errorf("%s: a tick started again without a new grant: %+v", job, c)
		case r.struck(c.from.Worker, fleet.Kill, since, c.by.At):
			kills++
		case r.struck(c.from.Worker, fleet.Stop, since, c.by.At):
			freezes++
		case r.stalled(c.from, since):
			stalls++
		default:
			r.t.Errorf("%s: a tick started again for no reason: %+v", job, c)
		}
	}
	r.t.Logf("%s: takeovers after %d kills, %d freezes and %d stalls", job, kills, freezes, stalls)
}

// stalled reports whether a busy machine froze the run unasked: it released its
// lease only after that could have lapsed, which is several times the run's length.
func (r *rig) stalled(start record.Event, asked time.Duration) bool {
	releases := r.eventsOf(record.Release, start.Name)
	i := slices.IndexFunc(releases, func(e record.Event) bool { return e.Worker == start.Worker && e.Since > start.At })
	return i >= 0 && releases[i].Since-asked >= record.TTL*4/5
}

// checkHoldersNeverOverlap relies on tokens rising: an overlap puts a lower one after a higher.
func (r *rig) checkHoldersNeverOverlap(name string) {
	moments := r.eventsOf(record.Valid, name)
	slices.SortFunc(moments, func(a, b record.Event) int { return cmp.Compare(a.At, b.At) })
	for i := 1; i < len(moments); i++ {
		if a, b := moments[i-1], moments[i]; b.Token < a.Token || b.Token == a.Token && b.Worker != a.Worker {
			r.t.Errorf("%s: two holders worked under valid leases: %+v and %+v", name, a, b)
			return
		}
	}
}

// fencedWrites returns them in commit order.
func (r *rig) fencedWrites(name string) (writes []write) {
	must(r.t, r.db.Select(&writes, r.db.Rebind("SELECT tick, token FROM fenced WHERE name = ? ORDER BY n"), name))
	return writes
}

func (r *rig) checkFormerHoldersAreFenced(name string) {
	writes := r.fencedWrites(name)
	for i := 1; i < len(writes); i++ {
		if writes[i].Token < writes[i-1].Token {
			r.t.Errorf("%s: the write %+v landed after %+v", name, writes[i], writes[i-1])
		}
	}
	r.t.Logf("%s: %d fenced writes landed, and the database refused %d transactions", name, len(writes), len(r.eventsOf(record.Refused, name)))
}

func (r *rig) checkHistoryIsLinearizable(name string) {
	calls := storeCalls(r.events(), name)
	outcomes := map[record.Outcome]int{}
	for _, call := range calls {
		outcomes[call.Outcome]++
	}
	if result := linearizable(calls); result != porcupine.Ok || outcomes[record.Granted] == 0 {
		r.t.Errorf("%s: the history is %s, with %d calls granted", name, result, outcomes[record.Granted])
	}
	r.t.Logf("%s: %d calls of the store, %d of them open-ended", name, len(calls), outcomes[record.Unknown])
}
