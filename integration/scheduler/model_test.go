//go:build unix

package scheduler

import (
	"math"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
)

const (
	// never is when an open-ended call returns.
	never = time.Duration(math.MaxInt64 / 2)
	// drift allows for the stores' wall clock being slewed against the monotonic one.
	drift = 20 * time.Millisecond
)

// lease is the state of one name. A call takes effect at an unknown moment
// between its start and its return, so times are known only within bounds.
type lease struct {
	holder string
	token  int64
	// The holder's lease expires between earliest and latest.
	earliest, latest time.Duration
	// now is the earliest moment at which the last call can have taken effect.
	now time.Duration
}

// step returns the states in which the call can leave l; none if its outcome is impossible.
func (l lease) step(call record.Event) (next []lease) {
	if call.Outcome == record.Unknown {
		next = append(next, l)
	}
	l.now = max(l.now, call.Since)
	var possible []lease
	if l.holder == "" || l.now <= l.latest {
		possible = append(possible, l)
	}
	if l.holder != "" {
		possible = append(possible, lease{token: l.token, now: max(l.now, l.earliest)}) // expired
	}
	for _, before := range possible {
		if after, ok := before.apply(call); ok && before.now <= call.At {
			next = append(next, after)
		}
	}
	return next
}

// apply is the store's contract, with expiry already settled.
func (l lease) apply(call record.Event) (after lease, ok bool) {
	mine := l.holder == call.Holder
	switch allowed := mine || call.Kind == record.Acquire && l.holder == ""; {
	case call.Kind == record.Release && mine:
		return lease{token: l.token, now: l.now}, true
	case call.Kind == record.Release:
		return l, true
	case call.Outcome == record.Denied || !allowed:
		return l, call.Outcome == record.Denied && !allowed
	case call.Kind == record.Acquire && call.Outcome == record.Granted:
		if call.Token <= l.token {
			return l, false
		}
		l.token = call.Token
	}
	l.holder, l.earliest, l.latest = call.Holder, l.now+record.TTL-drift, call.At+record.TTL+drift
	return l, true
}

// storeCalls returns the calls of the store for a name, each once.
func storeCalls(events []record.Event, name string) (calls []record.Event) {
	begun := map[record.Event]int{}
	for _, e := range events {
		if e.Name != name || e.Holder == "" {
			continue
		}
		// An Acquire that outlasts the TTL can be granted, expire, and then report the name as held.
		if e.Kind == record.Acquire && e.Outcome == record.Denied && e.At-e.Since >= record.TTL-drift {
			e.Outcome = record.Unknown
		}
		if e.Outcome == record.Unknown {
			e.At = never
		}
		key := record.Event{Kind: e.Kind, Holder: e.Holder, Since: e.Since}
		if i, ok := begun[key]; ok {
			calls[i] = e
		} else {
			begun[key], calls = len(calls), append(calls, e)
		}
	}
	return calls
}

func linearizable(calls []record.Event) porcupine.CheckResult {
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{lease{}} },
		Step: func(state, call, _ any) (next []any) {
			for _, l := range state.(lease).step(call.(record.Event)) {
				next = append(next, l)
			}
			return next
		},
	}
	history := make([]porcupine.Operation, len(calls))
	for i, call := range calls {
		history[i] = porcupine.Operation{Input: call, Call: int64(call.Since), Return: int64(call.At)}
	}
	return porcupine.CheckOperationsTimeout(model.ToModel(), history, time.Minute)
}

func TestModelAcceptsOnlyWhatALeaseAllows(t *testing.T) {
	call := func(ms int, kind record.Kind, holder string, outcome record.Outcome, token int64) record.Event {
		at := time.Duration(ms) * time.Millisecond
		return record.Event{Kind: kind, Holder: holder, Outcome: outcome, Token: token, Since: at, At: at + time.Millisecond}
	}
	grant := func(ms int, holder string, token int64) record.Event {
		return call(ms, record.Acquire, holder, record.Granted, token)
	}
	release := func(ms int, holder string) record.Event {
		return call(ms, record.Release, holder, record.Granted, 0)
	}
	for name, c := range map[string]struct {
		afterGrantToA []record.Event
		want          porcupine.CheckResult
	}{
		"grant after release":      {[]record.Event{release(10, "a"), grant(20, "b", 6)}, porcupine.Ok},
		"grant after expiry":       {[]record.Event{grant(2100, "b", 6)}, porcupine.Ok},
		"grant after lost release": {[]record.Event{call(10, record.Release, "a", record.Unknown, 0), grant(20, "b", 6)}, porcupine.Ok},
		"double grant":             {[]record.Event{grant(1900, "b", 6)}, porcupine.Illegal},
		"grant despite renewal":    {[]record.Event{call(1000, record.Renew, "a", record.Granted, 0), grant(2100, "b", 6)}, porcupine.Illegal},
		"double grant behind an open call": {
			[]record.Event{call(10, record.Acquire, "c", record.Unknown, 0), release(20, "c"), grant(30, "b", 6)}, porcupine.Illegal,
		},
		"falling token":        {[]record.Event{release(10, "a"), grant(20, "b", 4)}, porcupine.Illegal},
		"repeated token":       {[]record.Event{release(10, "a"), grant(20, "b", 5)}, porcupine.Illegal},
		"renewal after expiry": {[]record.Event{call(2100, record.Renew, "a", record.Granted, 0)}, porcupine.Illegal},
		"free name denied":     {[]record.Event{call(2100, record.Acquire, "b", record.Denied, 0)}, porcupine.Illegal},
	} {
		if got := linearizable(storeCalls(append([]record.Event{grant(0, "a", 5)}, c.afterGrantToA...), "")); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
