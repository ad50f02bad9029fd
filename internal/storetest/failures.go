package storetest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

func failureIsIsolated(t *shaped) {
	bad := []int{0, 57, 58, 120, 199}
	var healed atomic.Bool
	p := t.pod("billing", func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
		err, n := effect(ctx, tx, m), int(m.Offset)
		m.Offset = -1 // a later call must not see this
		switch {
		case err != nil || healed.Load() || !slices.Contains(bad, n):
		case n == 120:
			panic("oops")
		case n == 58:
			_, err = tx.ExecContext(ctx, "INSERT INTO effects VALUES (NULL)")
		default:
			err = errors.New("bad")
		}
		return err
	})
	for i, err := range p(t.Context(), events(200)...) {
		if (err != nil) != slices.Contains(bad, i) || ack.Decide(err).Free {
			t.Errorf("message %d gave %v", i, err)
		}
	}
	t.expectEffects(upTo(200, bad...)...)
	healed.Store(true)
	t.deliver(p, events(200)...)
	t.expectEffects(upTo(200)...)
}

func businessViolationFails(t *shaped) {
	t.db.MustExec("CREATE UNIQUE INDEX effects_n ON effects (n)")
	p := t.pod("billing", effect)
	t.deliver(p, event("first", 2))
	results := p(t.Context(), event("first", 2), event("second", 2), event("third", 4))
	if results[0] != nil || results[1] == nil || ack.Decide(results[1]).Free || results[2] != nil {
		t.Errorf("results %v", results)
	}
	t.expectEffects(2, 4)
}

func handlerCommits(t *shaped) {
	if t.shape == "batch" { // its handler has every message, and so commits last
		p := t.pod("billing", func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			return errors.Join(effect(ctx, tx, m), tx.Commit())
		})
		if err := p(t.Context(), event("a", 0))[0]; err == nil || !strings.Contains(err.Error(), "must not commit") {
			t.Errorf("got %v", err)
		}
		return
	}
	p := t.pod("billing", func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
		if err := effect(ctx, tx, m); err != nil || m.Offset%10 != 5 {
			return err
		}
		return tx.Commit()
	})
	_ = p(t.Context(), events(100)...)
	t.deliver(p, events(100)...)
	t.expectEffects(upTo(100)...)
}

func timeoutBlamesTheSlow(t *shaped) {
	const slow = 20
	hanging := make(chan struct{}, 1)
	p := t.pod("billing", func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
		if m.Offset == slow {
			hanging <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		}
		return effect(ctx, tx, m)
	})
	run := func(messages ...*consumer.Message) []error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		began := time.Now()
		go func() {
			<-hanging
			time.Sleep(2*time.Since(began) + 50*time.Millisecond)
			cancel()
		}()
		return p(ctx, messages...)
	}
	for i, err := range run(events(40)...) {
		if i != slow && err != nil && !ack.Decide(err).Free {
			t.Errorf("message %d was blamed: %v", i, err)
		}
	}
	if err := run(event("alone", slow))[0]; err == nil || ack.Decide(err).Free {
		t.Errorf("the slow message gave %v", err)
	}
}

func slowHandlersGetSmallGroups(t *shaped) {
	var mu sync.Mutex
	sizes := map[*sqlx.Tx]int{}
	t.deliver(t.pod("billing", func(_ context.Context, tx *sqlx.Tx, _ *consumer.Message) error {
		time.Sleep(50 * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		if sizes[tx]++; sizes[tx] > 4 {
			t.Error("a group's handlers take over 200 ms")
		}
		return nil
	}), events(30)...)
}

// endsAfter is a context that ends just after it has been asked a number of times, and lets the rollback that follows finish.
type endsAfter struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int32
}

func (c *endsAfter) Err() error {
	err := c.Context.Err()
	if c.left.Add(-1) == 0 {
		c.cancel()
		time.Sleep(20 * time.Millisecond)
	}
	return err
}

func lateCancelIsNoAck(t *shaped) {
	var acked []int
	for asks := range 4 {
		ctx := new(endsAfter)
		ctx.Context, ctx.cancel = context.WithCancel(t.Context())
		p := t.pod("billing", func(_ context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			defer ctx.left.Store(int32(asks + 1))
			return effect(t.Context(), tx, m)
		})
		if p(ctx, event(strconv.Itoa(asks), asks))[0] == nil {
			acked = append(acked, asks)
		}
		ctx.cancel()
	}
	t.expectEffects(acked...)
}
