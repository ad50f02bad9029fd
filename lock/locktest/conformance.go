package locktest

import (
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lock"
)

// TestStore checks a store against the contract of [lock.Store]. It uses random
// names, and runs in real time, for about a second.
func TestStore(t *testing.T, store lock.Store) {
	for name, test := range map[string]func(trial){
		"only the holder renews, releases or writes": onlyTheHolderActs,
		"a lease expires unless renewed":             expiresUnlessRenewed,
		"one of many wins, with a higher token":      oneOfManyWins,
		"names compare byte for byte":                namesAreExact,
		"a note outlasts its lease":                  noteOutlastsLease,
	} {
		t.Run(name, func(t *testing.T) { test(trial{t, store, rand.Text()}) })
	}
}

type trial struct {
	*testing.T
	store lock.Store
	name  string
}

const long = time.Hour

func (t trial) expect(what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (t trial) acquire(holder string, ttl time.Duration, want error) lock.Grant {
	t.Helper()
	grant, err := t.store.Acquire(t.Context(), t.name, holder, ttl)
	t.expect("Acquire by "+holder, err, want)
	return grant
}

func (t trial) release(holder string) {
	t.Helper()
	t.expect("Release by "+holder, t.store.Release(t.Context(), t.name, holder), nil)
}

func (t trial) expectPowerless(holder string) {
	t.Helper()
	t.expect("Renew by "+holder, t.store.Renew(t.Context(), t.name, holder, long), lock.ErrLost)
	_, err := t.store.SwapNote(t.Context(), t.name, holder, "", "forged")
	t.expect("SwapNote by "+holder, err, lock.ErrLost)
	t.release(holder)
}

func onlyTheHolderActs(t trial) {
	t.expectPowerless("a")
	first := t.acquire("a", long, nil)
	if again := t.acquire("a", long, nil); again.Token != first.Token {
		t.Fatalf("a repeated Acquire changed the token from %d to %d", first.Token, again.Token)
	}
	t.expectPowerless("b")
	t.acquire("b", long, lock.ErrHeld)
	t.release("a")
	t.expectPowerless("a")
	t.acquire("b", long, nil)
	t.expectPowerless("a")
	t.acquire("c", long, lock.ErrHeld)
}

func expiresUnlessRenewed(t trial) {
	const short = 200 * time.Millisecond
	first := t.acquire("a", long, nil)
	t.expect("Renew", t.store.Renew(t.Context(), t.name, "a", short), nil)
	time.Sleep(short + 10*time.Millisecond)
	t.expect("Renew after the end", t.store.Renew(t.Context(), t.name, "a", long), lock.ErrLost)
	second := t.acquire("b", short, nil)
	time.Sleep(short + 10*time.Millisecond)
	third := t.acquire("c", long, nil)
	t.expectPowerless("b")
	t.acquire("d", long, lock.ErrHeld)
	if first.Token >= second.Token || second.Token >= third.Token || third.Time.Sub(first.Time) < 2*short {
		t.Fatalf("grants %+v, %+v, %+v", first, second, third)
	}
}

func oneOfManyWins(t trial) {
	var last int64
	for round := range 20 {
		var winners, token atomic.Int64
		var winner atomic.Value
		var racers sync.WaitGroup
		for racer := range 8 {
			racers.Go(func() {
				holder := strconv.Itoa(round*8 + racer)
				if grant, err := t.store.Acquire(t.Context(), t.name, holder, long); err == nil {
					winners.Add(1)
					winner.Store(holder)
					token.Store(grant.Token)
				} else if !errors.Is(err, lock.ErrHeld) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		if winners.Load() != 1 || token.Load() <= last {
			t.Fatalf("round %d: %d winners, token %d after %d", round, winners.Load(), token.Load(), last)
		}
		last = token.Load()
		t.release(winner.Load().(string))
	}
}

func namesAreExact(t trial) {
	padding := strings.Repeat("x", 254-len(t.name))
	for i, suffix := range []string{"e", "E", "é", "e ", "e\u0301", "😀", "😁", "'; --", "{a}", "%", "?", padding + "1", padding + "2"} {
		variant := t
		variant.name += suffix
		variant.acquire(strconv.Itoa(i), long, nil)
		variant.acquire("other", long, lock.ErrHeld)
	}
}

func noteOutlastsLease(t trial) {
	t.acquire("a", long, nil)
	for _, step := range []struct{ previous, next, want string }{
		{"", `{"é":"😀"}`, `{"é":"😀"}`}, {"", "stale", `{"é":"😀"}`}, {`{"é":"😀"}`, "two", "two"}, {"TWO", "other case", "two"},
	} {
		if got, err := t.store.SwapNote(t.Context(), t.name, "a", step.previous, step.next); err != nil || got != step.want {
			t.Fatalf("swapping %q for %q gave %q, %v", step.previous, step.next, got, err)
		}
	}
	t.release("a")
	grant := t.acquire("b", long, nil)
	notes, now, err := t.store.Notes(t.Context(), t.name+"-absent", t.name)
	if err != nil || grant.Note != "two" || !slices.Equal(notes, []string{"", "two"}) || now.Sub(grant.Time).Abs() > time.Minute {
		t.Fatalf("grant %+v; notes %q at %v, %v", grant, notes, now, err)
	}
}
