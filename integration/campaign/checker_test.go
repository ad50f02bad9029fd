package campaign_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type verdict struct {
	evidence
	// broken has a line for each kind of breach, which begins with the promise.
	broken                       []string
	repeats, stops, uncleanStops int
	slowestStop                  time.Duration
}

func judge(e evidence) *verdict {
	v := &verdict{evidence: e}
	v.judgeMessages()
	v.judgeEventIDs()
	v.judgeRepeats()
	v.judgeOverlaps()
	v.judgeFollowUps()
	v.judgeTicks()
	v.judgeStops()
	return v
}

func report[T any](v *verdict, breach string, cases []T) {
	if len(cases) > 0 {
		v.broken = append(v.broken, fmt.Sprintf("%s: %d cases, such as %v", breach, len(cases), cases[:min(len(cases), 5)]))
	}
}

func countOf[T comparable](all []T) map[T]int {
	counts := map[T]int{}
	for _, item := range all {
		counts[item]++
	}
	return counts
}

// outOfOrder returns the records whose first appearance follows that of a later event of their key.
func outOfOrder(records []record) (late []record) {
	seen, latest := map[record]bool{}, map[string]event{}
	for _, r := range records {
		if !seen[r] && r.event < latest[r.key] {
			late = append(late, r)
		}
		seen[r], latest[r.key] = true, max(latest[r.key], r.event)
	}
	return late
}

func (v *verdict) judgeMessages() {
	applied, dead, published := countOf(v.effects), countOf(v.deadLetters), countOf(v.outgoing)
	keyOf := map[event]string{}
	var lost, twice, unpublished, condemned, invented []record
	for r := range countOf(v.sent) {
		keyOf[r.event] = r.key
		switch {
		case r.poison() && dead[r] == 0, !r.poison() && dead[r]+applied[r.event] == 0:
			lost = append(lost, r)
		case !r.poison() && dead[r] > 0:
			condemned = append(condemned, r)
		case applied[r.event] > 1:
			twice = append(twice, r)
		case applied[r.event] == 1 && published[r] == 0:
			unpublished = append(unpublished, r)
		case applied[r.event] == 0 && published[r] > 0:
			invented = append(invented, r)
		}
	}
	report(v, "no loss: events have neither an effect nor a dead letter", lost)
	report(v, "no loss: events never left the outbox", unpublished)
	report(v, "an outage is not poison: sound events were dead-lettered", condemned)
	report(v, "one effect: events were applied twice", twice)
	report(v, "one effect: events were published without an effect", invented)

	var effects []record
	for _, e := range v.effects {
		effects = append(effects, record{e, keyOf[e]})
	}
	report(v, "key order: effects came late", outOfOrder(effects))
	report(v, "key order: outgoing events came late", outOfOrder(v.outgoing))
}

func (v *verdict) judgeEventIDs() {
	idOf, eventOf := map[event]string{}, map[string]event{}
	var wrong []eventID
	for _, e := range v.eventIDs {
		if _, seen := idOf[e.event]; !seen {
			idOf[e.event] = e.id
		}
		if other, taken := eventOf[e.id]; e.id == "" || idOf[e.event] != e.id || taken && other != e.event {
			wrong = append(wrong, e)
		}
		eventOf[e.id] = e.event
	}
	report(v, "one effect: outgoing events lack one id of their own, to dedupe on", wrong)
}

// harmedBy reports whether the fault may have kept the worker from committing that success. A graceful stop harms nobody.
func (s success) harmedBy(f *fault) bool {
	const commitLag = 3 * time.Second // commits go out each second, unless a rebalance holds them up
	return (f.victim == s.Worker || f.victim == everyone) && s.At.After(f.began.Add(-commitLag)) && s.At.Before(f.ended.Add(f.stall.effects+time.Second))
}

func (v *verdict) judgeRepeats() {
	troubledFrom := map[string]time.Time{} // for workers whose stop was unclean
	for _, w := range v.workers {
		if w.exit.Report != nil && w.exit.Err != nil {
			troubledFrom[w.Name] = w.exit.Report.Began.Add(-lease)
		}
	}
	var unexplained []string
	last := map[string]success{}
	for _, s := range v.successes {
		if earlier, repeat := last[s.Place]; repeat {
			from, unclean := troubledFrom[earlier.Worker]
			if v.repeats++; (!unclean || earlier.At.Before(from)) && !slices.ContainsFunc(v.faults, earlier.harmedBy) {
				unexplained = append(unexplained, fmt.Sprintf("%s by %s at %s and %s at %s;", s.Place, earlier.Worker, earlier.At.Format(time.StampMilli), s.Worker, s.At.Format(time.StampMilli)))
			}
		}
		last[s.Place] = s
	}
	report(v, "no repeats: messages ran again although no fault touched the worker, and it reported no trouble", unexplained)
}

// judgeOverlaps excuses only two workers, of which one may have lost the partition during its handler.
func (v *verdict) judgeOverlaps() {
	var overlaps []string
	last := map[string]success{}
	for _, s := range v.successes {
		earlier := last[s.Key]
		ousted := func(f *fault) bool { return f.ousts && (s.harmedBy(f) || earlier.harmedBy(f)) }
		if s.Began.Before(earlier.At) && (s.Worker == earlier.Worker || !slices.ContainsFunc(v.faults, ousted)) {
			overlaps = append(overlaps, fmt.Sprint(earlier.handling, " and ", s.handling, " at ", s.Began.Format(time.StampMilli), ";"))
		}
		last[s.Key] = s
	}
	report(v, "key order: handlers of one key ran at once", overlaps)
}

func (v *verdict) judgeFollowUps() {
	clean, done := map[string]bool{}, countOf(v.followUps)
	for _, w := range v.workers {
		clean[w.Name] = w.exit.Report != nil && w.exit.Err == nil
	}
	var dropped []handling
	for _, s := range v.successes {
		if s.Followed && clean[s.Worker] && done[s.handling] == 0 {
			dropped = append(dropped, s.handling)
		}
	}
	report(v, "order: a stop was called clean, but tasks that handlers gave the executor never finished", dropped)
}

func (v *verdict) judgeTicks() {
	var doubled, overlapping, missed []int64
	runs := map[int64]int{}
	for i, t := range v.ticks {
		if runs[t.Second]++; runs[t.Second] > 1 {
			doubled = append(doubled, t.Second)
		}
		if i > 0 && t.Began.Before(v.ticks[i-1].At) {
			overlapping = append(overlapping, t.Second)
		}
	}
	for second := v.firstTick; second <= v.lastTick; second++ {
		if runs[second] == 0 {
			missed = append(missed, second)
		}
	}
	report(v, "no tick completes twice", doubled)
	report(v, "no tick completes beside another", overlapping)
	report(v, "no tick is lost", missed)
}

func (v *verdict) judgeStops() {
	lastWork := map[string]time.Time{}
	for _, s := range v.successes {
		lastWork[s.Worker] = s.At
	}
	var late, silent, disorderly, needlesslyUnclean []string
	for _, w := range v.workers {
		if w.signalled.IsZero() {
			continue
		}
		took, stop := w.exit.At.Sub(w.signalled), w.exit.Report
		if v.stops, v.slowestStop = v.stops+1, max(v.slowestStop, took); took > grace {
			late = append(late, fmt.Sprint(w.Name, " in ", took))
		}
		if stop == nil {
			silent = append(silent, fmt.Sprint(w.Name, ": ", w.exit.Err))
			continue
		}
		var steps []string
		for _, c := range stop.Components {
			for _, p := range c.Phases {
				if strings.HasPrefix(c.Name, "consumer") {
					steps = append(steps, p.Name)
				}
			}
		}
		for _, p := range stop.Phases {
			steps = append(steps, p.Name)
		}
		if w.exit.Err != nil {
			if v.uncleanStops++; !slices.ContainsFunc(v.faults, func(f *fault) bool {
				return f.victim != nobody && w.signalled.After(f.began) && w.signalled.Before(f.ended.Add(f.stall.effects+lease))
			}) {
				needlesslyUnclean = append(needlesslyUnclean, fmt.Sprint(w.Name, ": ", w.exit.Err))
			}
		} else if strings.Join(steps, " ") != "pause drain settle commit leave components executors release close" ||
			lastWork[w.Name].After(stop.Began.Add(stop.Duration-stop.Phases[1].Duration-stop.Phases[2].Duration-stop.Phases[3].Duration)) {
			disorderly = append(disorderly, fmt.Sprint(w.Name, steps))
		}
	}
	report(v, "on time: stops outlasted the grace period", late)
	report(v, "truthful: stops gave no report", silent)
	report(v, "order: stops had their steps out of order, or ran a handler after them", disorderly)
	report(v, "no repeats: stops were unclean with no other fault near", needlesslyUnclean)
}

// judgeEndurance depends on the machine's speed and on a long run, so only a soak calls it.
func (v *verdict) judgeEndurance() {
	var stalls []string
	for _, f := range v.faults {
		if max(f.stall.effects, f.stall.outbox, f.stall.job) > lease {
			stalls = append(stalls, fmt.Sprint(f.kind, " at ", f.began.Format(time.TimeOnly), ": ", f.stall, ";"))
		}
	}
	report(v, "stalls outlived their fault by more than the lease", stalls)
	const warmUp = 2 << 20 // the first dead letter that Kafka refuses for its size sets up a zstd encoder
	if early, late := v.growth(); early.Heap == 0 || late.Heap > early.Heap*11/10+warmUp || late.Goroutines > early.Goroutines*3/2 {
		v.broken = append(v.broken, fmt.Sprintf("%s grew from %+v to %+v", veteran, early, late))
	}
}

// growth returns the veteran's medians in the first and the last third of the run.
func (v *verdict) growth() (early, late vitals) {
	median := func(all []vitals) vitals {
		heaps, goroutines := []int64{0}, []int64{0}
		for _, s := range all {
			heaps, goroutines = append(heaps, s.Heap), append(goroutines, s.Goroutines)
		}
		slices.Sort(heaps)
		slices.Sort(goroutines)
		return vitals{heaps[len(heaps)/2], goroutines[len(goroutines)/2]}
	}
	third := len(v.vitals) / 3
	return median(v.vitals[:third]), median(v.vitals[len(v.vitals)-third:])
}

func (v *verdict) summary() string {
	var text strings.Builder
	counts, worst := map[string]int{}, map[string]stall{}
	for _, f := range v.faults {
		w := worst[f.kind]
		counts[f.kind]++
		worst[f.kind] = stall{max(w.effects, f.stall.effects), max(w.outbox, f.stall.outbox), max(w.job, f.stall.job)}
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&text, "%4d %-29s longest stalls after it: %v\n", counts[kind], kind, worst[kind])
	}
	early, late := v.growth()
	fmt.Fprintf(&text, "%d faults, %d messages, %d effects, %d dead letters, %d ticks; %d repeated runs\n", len(v.faults), len(v.sent), len(v.effects), len(v.deadLetters), len(v.ticks), v.repeats)
	fmt.Fprintf(&text, "%d stops, %d unclean, the slowest in %.1f s of %v\n", v.stops, v.uncleanStops, v.slowestStop.Seconds(), grace)
	fmt.Fprintf(&text, "%s: heap %.1f then %.1f MiB, %d then %d goroutines", veteran, float64(early.Heap)/(1<<20), float64(late.Heap)/(1<<20), early.Goroutines, late.Goroutines)
	return text.String()
}
