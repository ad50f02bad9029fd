package effects

import (
	"fmt"
	"slices"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/outbox"
)

func (r *rig) checkBalances(events int) {
	want := make([]int64, accounts)
	for e := range event(events) {
		want[e.account()] += e.amount()
	}
	var got []int64
	must(r.t, r.db.SelectContext(r.t.Context(), &got, "SELECT balance FROM accounts ORDER BY id"))
	if !slices.Equal(got, want) {
		r.t.Errorf("the balances are %v, want %v", got, want)
	}
}

// checkOutgoing wants each event under one id and one key, with first appearances in key order.
func (r *rig) checkOutgoing(events int) {
	type identity struct{ id, key string }
	var faults []string
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	first, owners, latest := map[event]identity{}, map[string]event{}, map[string]event{}
	wonByCopy := 0
	messages := r.read(r.Out)
	for _, m := range messages {
		e, err := parseEvent(m.Value)
		must(r.t, err)
		got := identity{header(m, outbox.HeaderEventID), string(m.Key)}
		if original, repeat := first[e]; repeat {
			if got != original {
				fault("event %d came as %v, and again as %v", e, original, got)
			}
			continue
		}
		if _, taken := owners[got.id]; taken || got.id == "" {
			fault("event %d has the id %q, which is empty or another's", e, got.id)
		}
		if latest[got.key] > e {
			fault("event %d came after %d under %s", e, latest[got.key], got.key)
		}
		if got.key != e.key() {
			if wonByCopy++; got.key != e.copyKey() {
				fault("event %d came under %s, which it was never sent with", e, got.key)
			}
		}
		first[e], owners[got.id], latest[got.key] = got, e, e
	}
	for e := range event(events) {
		if _, arrived := first[e]; !arrived {
			fault("event %d never came", e)
		}
	}
	if rows := r.outboxRows(); rows > 0 {
		fault("%d rows are left in the outbox", rows)
	}
	if len(faults) > 0 {
		r.t.Errorf("%d faults in the outgoing events, among them %q", len(faults), faults[:min(len(faults), 10)])
	}
	r.t.Logf("outgoing: %d events, %d repeats; %d races were won by the copy under another key", len(first), len(messages)-len(first), wonByCopy)
}

// checkAttempts wants no attempt spent on the outage, a deadlock or another message's failure.
func (r *rig) checkAttempts() {
	if letters := r.read(r.deadLetterTopic()); len(letters) > 0 {
		r.t.Errorf("%d dead letters, among them %s: %s", len(letters), letters[0].Value, header(letters[0], consumer.HeaderError))
	}
	counts, blamed := map[outcome]int{}, []event{}
	for _, e := range r.record() {
		counts[e.outcome]++
		if e.attempt > 1 && !e.event.failsOnce() {
			blamed = append(blamed, e.event)
		}
	}
	if len(blamed) > 0 {
		r.t.Errorf("sound events ran %d times with an attempt spent, among them %d", len(blamed), blamed[0])
	}
	if counts[failed] == 0 {
		r.t.Error("no handler failed")
	}
	r.t.Logf("attempts: %d failed, %d postponed", counts[failed], counts[postponed])
}

// checkKillsCausedRedeliveries shows that the run proves something. It follows
// offsets, not events, so that a producer's copy does not count.
func (r *rig) checkKillsCausedRedeliveries() {
	type position struct{ partition, offset int }
	appliedBy, telling, redelivered := map[position]int{}, map[int]bool{}, 0
	for _, e := range r.record() {
		at := position{e.partition, e.offset}
		switch pid := appliedBy[at]; {
		case e.outcome == applied:
			appliedBy[at] = e.pid
		case e.outcome == duplicate && r.killed[pid]:
			telling[pid] = true
			redelivered++
		}
	}
	if redelivered == 0 {
		r.t.Error("no kill landed between a transaction's commit and its offset's")
	}
	r.t.Logf("%d of %d kills left committed events to be redelivered; %d were acked as duplicates", len(telling), len(r.killed), redelivered)
}

// logDeadlocks helps to explain stalls. MariaDB's count would not outlast the restart.
func (r *rig) logDeadlocks() {
	if r.server == postgres {
		var deadlocks int
		must(r.t, r.db.GetContext(r.t.Context(), &deadlocks, "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"))
		r.t.Logf("the server broke %d deadlocks", deadlocks)
	}
}
