package service

import (
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/lifecycle"
)

const replicas = 3

func TestRolloutFailsNoRequest(t *testing.T) {
	t.Parallel()
	expectNone(t, "failed requests", rollOut(t, 0))
}

func TestRolloutWithoutWithdrawDelayFailsRequests(t *testing.T) {
	t.Parallel()
	failures := rollOut(t, lifecycle.NoWithdraw)
	if len(failures) == 0 {
		t.Fatal("no request failed, so the proxy's lateness tests nothing")
	}
	t.Logf("%d failed requests, the first with %v", len(failures), failures[0])
}

// rollOut replaces replicas under load, and returns the failures of requests. It
// checks all else itself, since that holds with any withdraw delay.
func rollOut(t *testing.T, withdraw time.Duration) []error {
	// Both paces are shorter than a stop, so stops overlap.
	replacements, pace := 3, time.Second
	if servers.FullSize() {
		replacements, pace = 30, 3500*time.Millisecond
	}
	r := newRig(t, withdraw)
	p := newProxy(t)
	surge := func(n int) {
		for range n {
			p.watch(t.Context(), r.start())
		}
		for _, fresh := range r.replicas[len(r.replicas)-n:] {
			r.await(fresh.Name+" to be ready", func() bool { return p.routesTo(fresh) })
		}
	}

	surge(replicas)
	l := r.startLoad(p)
	for _, kind := range []string{request, message, tick} {
		r.await("the first "+kind, func() bool {
			written, _ := r.effects(kind)
			return len(written) > 0
		})
	}
	// As with maxSurge 1 and maxUnavailable 0: a replica that is stopping no longer counts.
	for i := range replacements {
		next := time.After(pace)
		surge(1)
		must(t, r.replicas[i].Signal(fleet.Term))
		<-next
	}
	r.await("the proxy to forget the old replicas", func() bool {
		return !slices.ContainsFunc(r.replicas[:replacements], p.routesTo)
	})
	l.stop()

	// A lost message uses the wait up, and is then reported with the rest.
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(probeInterval) {
		if written, _ := r.effects(message); len(missing(l.published, written)) == 0 {
			break
		}
	}
	for _, last := range r.replicas[replacements:] {
		must(t, last.Signal(fleet.Term))
	}
	clean, longest := r.awaitExits()
	t.Logf("%d replacements; %d of %d stops clean, the longest in %v", replacements, clean, len(r.replicas), longest.Round(time.Millisecond))
	r.checkEffects(l)
	return l.failures
}

func (r *rig) checkEffects(l *load) {
	requests, repeatedRequests := r.effects(request)
	messages, repeatedMessages := r.effects(message)
	ticks, doubledTicks := r.effects(tick)
	r.t.Logf("%d requests, %d messages, %d ticks", len(l.answered)+len(l.failures), len(l.published), len(ticks))
	expectNone(r.t, "requests, messages or ticks before ready", r.noted(early))
	expectNone(r.t, "answered requests without their write", missing(l.answered, requests))
	expectNone(r.t, "repeated requests", repeatedRequests)
	expectNone(r.t, "lost messages", missing(l.published, messages))
	expectNone(r.t, "repeated messages", repeatedMessages)
	expectNone(r.t, "doubled ticks", doubledTicks)
	expectNone(r.t, "uses of a closed pool or executor", r.noted(refused))
}

func missing(ids []string, written map[string]bool) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return written[id] })
}

func expectNone[T any](t *testing.T, what string, found []T) {
	t.Helper()
	if len(found) == 0 {
		t.Log(0, what)
		return
	}
	t.Errorf("%d %s, such as %v", len(found), what, found[:min(len(found), 5)])
}
