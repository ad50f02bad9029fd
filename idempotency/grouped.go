package idempotency

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/guard"
)

const (
	// maxGroups is few, so that groups are large, yet lets one commit while another runs.
	maxGroups    = 4
	maxGroupSize = 128
)

// OnceGrouped is [Store.Once] for quick handlers under load: messages that
// arrive while earlier ones are being applied share one transaction, in which
// their handlers run in turn. Nothing waits for a group to fill. When a handler
// fails, its group rolls back and runs again without it, so it alone spends an attempt.
func (s *Store) OnceGrouped(eventID EventID, handler Handler) consumer.Handler {
	g := &grouper{store: s, work: inTurn(handler)}
	return func(ctx context.Context, m *consumer.Message) error {
		k, err := s.keyOf(eventID, m)
		if err != nil {
			return err
		}
		w := &waiter{event{ctx: ctx, message: m, key: k}, make(chan struct{})}
		g.add(w)
		select {
		case <-w.done:
			return w.result
		case <-ctx.Done():
		case <-consumer.Draining(ctx):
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
}

type waiter struct {
	event
	done chan struct{}
}

func (g *grouper) add(w *waiter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, w)
	if g.running < min(maxGroups, cap(g.store.connections.slots)) {
		g.running++
		go g.run()
	}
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

// take returns the next group, or nothing, which ends the caller's run.
func (g *grouper) take() []*waiter {
	g.mu.Lock()
	defer g.mu.Unlock()
	group := slices.Clone(g.waiting[:min(len(g.waiting), maxGroupSize)])
	g.waiting = slices.Delete(g.waiting, 0, len(group))
	if len(group) == 0 {
		g.running--
	}
	return group
}

func (g *grouper) run() {
	for group := g.take(); len(group) > 0; group = g.take() {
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
