package demo

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestCountFindsEachFault(t *testing.T) {
	// Six messages were sent. The even ones share a key, and so do the odd ones.
	for name, c := range map[string]struct {
		ids  []int
		want Tally
	}{
		"perfect":                      {[]int{0, 1, 2, 3, 4, 5}, Tally{}},
		"keys may overtake each other": {[]int{1, 3, 5, 0, 2, 4}, Tally{}},
		"nothing handled":              {nil, Tally{Lost: 6}},
		"lost":                         {[]int{1, 2, 3, 4}, Tally{Lost: 2}},
		"repeated":                     {[]int{0, 0, 0, 1, 2, 3, 4, 5}, Tally{Repeated: 2}},
		"a repeat hides no loss":       {[]int{0, 1, 2, 3, 4, 4}, Tally{Lost: 1, Repeated: 1}},
		"a stranger hides no loss":     {[]int{0, 1, 2, 3, 4, 7}, Tally{Lost: 1}},
		"a replay is not a reordering": {[]int{0, 2, 0, 2, 4, 1, 3, 5}, Tally{Repeated: 2}},
		"swapped":                      {[]int{2, 0, 4, 1, 3, 5}, Tally{OutOfOrder: 1}},
		"one overtakes two":            {[]int{4, 0, 2, 1, 3, 5}, Tally{OutOfOrder: 2}},
	} {
		var record []drill.Entry
		for _, id := range c.ids {
			record = append(record, drill.Entry{ID: id, Lane: int64(1 + id%2)})
		}
		c.want.Sent = 6
		if got := count(6, record); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func count(sent int, record []drill.Entry) Tally {
	c := newCounter()
	c.follow(record[:len(record)/2])
	c.follow(record)
	return c.tally(sent)
}

func TestOnlyASuccessOrADeadLetterEndsAMessage(t *testing.T) {
	got := count(5, []drill.Entry{
		{ID: 0, Event: drill.Began}, {ID: 0, Event: drill.Failed},
		{ID: 1, Event: drill.DeadLettered}, {ID: 1, Event: drill.DeadLettered},
		{ID: 4}, {ID: 3}, // in no lane
		{ID: 2, Event: drill.DeadLettered}, {ID: 2},
	})
	if want := (Tally{Sent: 5, Lost: 1, DeadLettered: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestInterruptedAttemptsDoNotBlameTheSamples(t *testing.T) {
	for event, want := range map[drill.Event]bool{drill.Interrupted: false, drill.Failed: true} {
		c := newCounter()
		if c.follow([]drill.Entry{{Event: drill.Began}, {Event: event}}); c.onlyFailures() != want {
			t.Errorf("after event %d, onlyFailures is %v", event, !want)
		}
	}
}

func TestOnlyAPerfectRunSucceeds(t *testing.T) {
	perfect := Tally{Sent: 5}
	if faults := (Result{Tally: perfect, Restarts: 1}).Faults(); len(faults) > 0 {
		t.Errorf("a perfect run failed: %v", faults)
	}
	for want, r := range map[string]Result{
		"1 lost":                {Tally: Tally{Sent: 5, Lost: 1}},
		"1 repeated":            {Tally: Tally{Sent: 5, Repeated: 1}},
		"1 out of order":        {Tally: Tally{Sent: 5, OutOfOrder: 1}},
		"1 dead-lettered":       {Tally: Tally{Sent: 5, DeadLettered: 1}},
		"ticks-doubled 1":       {Tally: perfect, Ticks: new(countTicks([]int{1, 2, 2, 3}, 2, 3))},
		"ticks-missed 2":        {Tally: perfect, Ticks: new(countTicks([]int{1, 3}, 1, 4))},
		"1 applied twice":       {Tally: perfect, Effects: new(countEffects([]int{0, 1, 2, 2, 3, 4}, 5))},
		"nothing was sent":      {},
		"nothing was restarted": {Tally: perfect},
		"bad stop":              {Tally: perfect, Stops: []Stop{{Err: errors.New("bad stop")}}},
	} {
		if err := errors.Join(r.Faults()...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTimelineShowsWhatAnUncleanStopLeft(t *testing.T) {
	got := timeline(lifecycle.Report{
		Duration: 40 * time.Millisecond,
		Phases:   []lifecycle.Phase{{Name: "components", Duration: 40 * time.Millisecond}, {Name: "close"}},
		Components: []lifecycle.Summary{{
			Phases:   []lifecycle.Phase{{Name: "drain", Duration: 30 * time.Millisecond}, {Name: "commit", Duration: 10 * time.Millisecond}},
			Finished: 3, Interrupted: make([]lifecycle.Work, 2),
		}},
	})
	const want = `
          drain     ████████████████████████          30.0 ms  3 finished, 2 CUT OFF
          commit                            ███████   10.0 ms  NOT ACCEPTED
          close                                    |   0.0 ms`
	if "\n"+got != want {
		t.Errorf("got\n%s\nwant%s", got, want)
	}
}
