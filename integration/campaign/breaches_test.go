package campaign_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/lifecycle"
)

// soundEvidence has two events of one key, a task, and two ticks.
func soundEvidence() evidence {
	during := func(from, to int64) span { return span{time.Unix(from, 0), time.Unix(to, 0)} }
	sent := []record{{1, "k"}, {2, "k"}}
	return evidence{
		sent: sent, outgoing: slices.Clone(sent), effects: []event{1, 2}, eventIDs: []eventID{{1, "a"}, {2, "b"}, {1, "a"}},
		successes: []success{{handling{"0@0", "w"}, during(1, 2), "k", true}, {handling{"0@1", "w"}, during(3, 4), "k", false}},
		followUps: []handling{{"0@0", "w"}},
		ticks:     []tick{{during(1, 2), 1}, {during(3, 4), 2}}, firstTick: 1, lastTick: 2,
		workers: []*replica{{Process: &fleet.Process{Name: "w"}, exit: fleet.Exit{Report: new(lifecycle.Report)}}},
	}
}

func TestCheckerNamesEachBreach(t *testing.T) {
	if broken := judge(soundEvidence()).broken; len(broken) > 0 {
		t.Fatalf("sound evidence gave %q", broken)
	}
	for want, spoil := range map[string]func(*evidence){
		"neither an effect nor":  func(e *evidence) { e.effects = e.effects[:1] },
		"never left the outbox":  func(e *evidence) { e.outgoing = e.outgoing[:1] },
		"sound events were dead": func(e *evidence) { e.deadLetters = e.sent },
		"applied twice":          func(e *evidence) { e.effects = append(e.effects, 2) },
		"effects came late":      func(e *evidence) { slices.Reverse(e.effects) },
		"outgoing events came":   func(e *evidence) { slices.Reverse(e.outgoing) },
		"lack one id":            func(e *evidence) { e.eventIDs[2].id = "c" },
		"id of their own":        func(e *evidence) { e.eventIDs[1].id = "a" },
		"ran again":              func(e *evidence) { e.successes[1].Place = "0@0" },
		"ran at once":            func(e *evidence) { e.successes[1].Began = e.successes[0].Began },
		"never finished":         func(e *evidence) { e.followUps = nil },
		"completes twice":        func(e *evidence) { e.ticks[1].Second = 1 },
		"completes beside":       func(e *evidence) { e.ticks[1].Began = e.ticks[0].Began },
		"no tick is lost":        func(e *evidence) { e.lastTick++ },
		"outlasted the grace": func(e *evidence) {
			e.workers[0].signalled, e.workers[0].exit = time.Unix(5, 0), fleet.Exit{At: time.Unix(60, 0)}
		},
		"gave no report": func(e *evidence) {
			e.workers[0].signalled, e.workers[0].exit = time.Unix(5, 0), fleet.Exit{At: time.Unix(6, 0)}
		},
		"their steps out of order": func(e *evidence) { e.workers[0].signalled = time.Unix(5, 0) },
	} {
		e := soundEvidence()
		spoil(&e)
		if broken := judge(e).broken; !strings.Contains(strings.Join(broken, "\n"), want) {
			t.Errorf("the checker missed %q, and found %q", want, broken)
		}
	}
}
