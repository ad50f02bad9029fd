package idempotency

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	// fewGroups keeps groups large, yet lets one commit while another runs.
	fewGroups    = 4
	maxGroupSize = 128
	// groupTime is about the most that a group's handlers should take together.
	// Slower ones get smaller groups, and more of them, down to a transaction each.
	groupTime = 200 * time.Millisecond
)

// OnceGrouped is [Store.Once] for quick handlers under load: messages that
// arrive while earlier ones are being applied share one transaction, in which
// their handlers run in turn. Nothing waits for a group to fill. When a handler
// fails, its group rolls back and runs again without it, so it alone spends an attempt.
func (s *Store) OnceGrouped(eventID EventID, handler Handler) consumer.Handler {
	require(eventID != nil && handler != nil, "OnceGrouped needs an EventID and a handler")
	g := &grouper{store: s, work: inTurn(handler), size: 1}
	return func(ctx context.Context, m *consumer.Message) error {
		k, err := s.keyOf(eventID, m)
		if err != nil {
			return err
		}
		w := &waiter{event{ctx: ctx, message: m, key: k, arrived: time.Now()}, make(chan struct{})}
		g.add(w)
		select {
		case <-w.done:
			return w.result
		case <-ctx.Done():
		case <-lifecycle.Draining(ctx):
		}
		if g.withdraw(w) {
			return ack.Postpone(0, errors.New("idempotency: its turn had not come"))
		}
		<-w.done
		return w.result
	}
}

type grouper struct {
	store *Store
	work  work

	mu      sync.Mutex
	waiting []*waiter
	running int
	size    int
}

type waiter struct {
	event
	done chan struct{}
}

func (g *grouper) add(w *waiter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, w)
	if g.running < g.limit() {
		g.running++
		go g.run()
	}
}

func (g *grouper) limit() int {
	return min(fewGroups*maxGroupSize/g.size, cap(g.store.connections.slots))
}

// withdraw reports false if w is already in a transaction.
func (g *grouper) withdraw(w *waiter) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, w)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i >= 0
}

// take returns the group to follow the last, or nothing, which ends the caller's run.
func (g *grouper) take(last []*waiter) []*waiter {
	var times []time.Duration
	for _, w := range last {
		if w.ran > 0 {
			times = append(times, w.ran)
		}
	}
	slices.Sort(times)

	g.mu.Lock()
	defer g.mu.Unlock()
	if len(times) > 0 { // the median, since a few wait for other groups' row locks
		g.size = int(min(max(groupTime/times[(len(times)-1)/2], 1), maxGroupSize))
	}
	if len(g.waiting) == 0 || g.running > g.limit() {
		g.running--
		return nil
	}
	group := slices.Clone(g.waiting[:min(len(g.waiting), g.size)])
	g.waiting = slices.Delete(g.waiting, 0, len(group))
	return group
}

func (g *grouper) run() {
	for group := g.take(nil); len(group) > 0; group = g.take(group) {
		events := make([]*event, len(group))
		for i, w := range group {
			events[i] = &w.event
		}
		exited := <-guard.Go(func() error { g.store.apply(events, g.work); return nil })
		for _, w := range group {
			if exited != nil { // a handler called runtime.Goexit, so nothing is known
				w.result = exited
			}
			close(w.done)
		}
	}
}
