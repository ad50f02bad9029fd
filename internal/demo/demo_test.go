package demo

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/fleet"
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
		var record []Handled
		for _, id := range c.ids {
			record = append(record, Handled{ID: id, Key: []string{"even", "odd"}[id%2]})
		}
		c.want.Sent = 6
		if got := count(6, record); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestRecordLineKeepsEveryField(t *testing.T) {
	want := Handled{ID: 1, Key: "key-2", Partition: 3, Offset: 4, Attempt: 5, Worker: "worker-6", At: time.Unix(7, 8)}
	if got, err := parseHandled(want.line()); err != nil || got != want {
		t.Errorf("got %+v and error %v, want %+v", got, err, want)
	}
	for _, line := range []string{"", "1 key-2 3 four 5 worker-6 7"} {
		if _, err := parseHandled(line); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}

func TestOnlyAPerfectRunSucceeds(t *testing.T) {
	perfect, clean := Result{Tally: Tally{Sent: 5}}, []Stop{{}}
	if err := verdict(perfect, clean); err != nil {
		t.Errorf("a perfect run failed: %v", err)
	}
	for want, err := range map[string]error{
		"lost 1":                verdict(Result{Tally: Tally{Sent: 5, Lost: 1}}, clean),
		"repeated 1":            verdict(Result{Tally: Tally{Sent: 5, Repeated: 1}}, clean),
		"out-of-order 1":        verdict(Result{Tally: Tally{Sent: 5, OutOfOrder: 1}}, clean),
		"ticks-doubled 1":       verdict(Result{Tally: perfect.Tally, Ticks: new(countTicks([]int{1, 2, 2, 3}, 2, 3))}, clean),
		"ticks-missed 2":        verdict(Result{Tally: perfect.Tally, Ticks: new(countTicks([]int{1, 3}, 1, 4))}, clean),
		"applied-twice 1":       verdict(Result{Tally: perfect.Tally, Effects: new(countEffects([]int{0, 1, 2, 2, 3, 4}, 5))}, clean),
		"nothing was sent":      verdict(Result{}, clean),
		"nothing was restarted": verdict(perfect, nil),
		"bad restart":           verdict(perfect, []Stop{{Exit: fleet.Exit{Err: errors.New("bad restart")}}}),
		"bad last stop":         verdict(Result{Tally: perfect.Tally, Unclean: errors.New("bad last stop")}, clean),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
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
