package storetest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

// Idempotency checks the store in each of its shapes.
func Idempotency(t *testing.T, database Database) {
	tests := map[string]func(*shaped){
		"a copy waits for the first, whatever becomes of it": copyWaitsForFirst,
		"only identical ids are duplicates":                  idsAreExact,
		"ids are scoped by consumer and origin topic":        idsAreScoped,
		"a failing message is isolated":                      failureIsIsolated,
		"a violation on a business table is no duplicate":    businessViolationFails,
		"a handler that commits loses nothing":               handlerCommits,
		"a timeout blames only the slow message":             timeoutBlamesTheSlow,
	}
	for _, shape := range shapes {
		for name, test := range tests {
			t.Run(shape+"/"+name, func(t *testing.T) { test(newShaped(t, database, shape)) })
		}
	}
	t.Run("slow handlers get small groups", func(t *testing.T) { slowHandlersGetSmallGroups(newShaped(t, database, "grouped")) })
	t.Run("a context that ends before the commit is no ack", func(t *testing.T) { lateCancelIsNoAck(newShaped(t, database, "single")) })
	t.Run("expired ids are swept and fresh ones kept", func(t *testing.T) { sweepsOnlyExpired(newShaped(t, database, "single")) })
	t.Run("an outside effect is claimed, retried and marked", func(t *testing.T) { outsideEffect(newShaped(t, database, "single")) })
}

// ExactIDs is the part of [Idempotency] that a server's or a driver's settings could break.
func ExactIDs(t *testing.T, database Database) {
	for _, shape := range shapes {
		t.Run(shape, func(t *testing.T) { idsAreExact(newShaped(t, database, shape)) })
	}
}

var shapes = []string{"single", "grouped", "batch"}

type shaped struct {
	*trial
	shape string
}

func newShaped(t *testing.T, database Database, shape string) *shaped {
	s := &shaped{newTrial(t, database), shape}
	s.db.MustExec("CREATE TABLE effects (n integer NOT NULL)")
	return s
}

var byHeader = idempotency.EventIDHeader("id")

func event(id string, n int) *consumer.Message {
	return &consumer.Message{Topic: "orders", Offset: int64(n), Headers: []consumer.Header{{Key: "id", Value: []byte(id)}}}
}

func events(n int) []*consumer.Message {
	all := make([]*consumer.Message, n)
	for i := range all {
		all[i] = event("event-"+strconv.Itoa(i), i)
	}
	return all
}

func effect(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES ("+strconv.FormatInt(m.Offset, 10)+")")
	return err
}

func (t *shaped) open(config idempotency.Config) *idempotency.Store {
	config.Logger = t.logger()
	store, err := idempotency.Open(t.Context(), t.connect(), config)
	t.must(err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// pod delivers messages at once, as the runtime would, and returns the result of each.
type pod func(context.Context, ...*consumer.Message) []error

func (t *shaped) pod(name string, handler idempotency.Handler) pod {
	store := t.open(idempotency.Config{Consumer: name})
	if t.shape == "batch" {
		return batchPod(store, handler)
	}
	handle := store.Once(byHeader, handler)
	if t.shape == "grouped" {
		handle = store.OnceGrouped(byHeader, handler)
	}
	return func(ctx context.Context, messages ...*consumer.Message) []error {
		results := make([]error, len(messages))
		var all sync.WaitGroup
		for i, m := range messages {
			all.Go(func() { results[i] = handle(ctx, m) })
		}
		all.Wait()
		return results
	}
}

func batchPod(store *idempotency.Store, handler idempotency.Handler) pod {
	handle := store.OnceBatch(byHeader, func(ctx context.Context, tx *sqlx.Tx, messages []*consumer.Message) error {
		for i, m := range messages {
			if err := handler(ctx, tx, m); err != nil && m.Offset%2 == 0 {
				return err
			} else if err != nil {
				named := make(consumer.BatchErrors, len(messages))
				named[i] = err
				return named
			}
		}
		return nil
	})
	return func(ctx context.Context, messages ...*consumer.Message) []error {
		err := handle(ctx, messages)
		if each, ok := errors.AsType[consumer.BatchErrors](err); ok {
			return each
		}
		if err != nil && len(messages) > 1 {
			err = ack.Postpone(0, err)
		}
		return slices.Repeat([]error{err}, len(messages))
	}
}

func (t *shaped) deliver(p pod, messages ...*consumer.Message) {
	t.Helper()
	t.must(errors.Join(p(t.Context(), messages...)...))
}

func (t *shaped) expectEffects(want ...int) {
	t.Helper()
	var got []int
	t.eventually("the effects", func() bool { return t.db.Select(&got, "SELECT n FROM effects ORDER BY n") == nil })
	if !slices.Equal(got, want) {
		t.Fatalf("effects %v, want %v", got, want)
	}
}

func upTo(n int, except ...int) (all []int) {
	for i := range n {
		if !slices.Contains(except, i) {
			all = append(all, i)
		}
	}
	return all
}

func copyWaitsForFirst(t *shaped) {
	second := t.pod("billing", effect)
	for i, fate := range []string{"commits", "fails", "is cut off"} {
		ctx, cutOff := context.WithCancel(t.Context())
		applied, goOn := make(chan struct{}), make(chan struct{})
		first := t.pod("billing", func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			err := effect(ctx, tx, m)
			close(applied)
			<-goOn
			return errors.Join(err, map[string]error{"fails": errors.New("no")}[fate])
		})
		var pods sync.WaitGroup
		var ending atomic.Bool
		pods.Go(func() {
			if err := first(ctx, event(fate, 2*i))[0]; (err == nil) != (fate == "commits") {
				t.Errorf("the first, which %s, gave %v", fate, err)
			}
		})
		<-applied
		pods.Go(func() {
			// SQLite has no waiting, so its copy may come back postponed.
			err := second(t.Context(), event(fate, 2*i+1))[0]
			for ack.Decide(err).Free {
				err = second(t.Context(), event(fate, 2*i+1))[0]
			}
			if err != nil || !ending.Load() {
				t.Errorf("the copy gave %v; the first had ended: %v", err, ending.Load())
			}
		})
		time.Sleep(100 * time.Millisecond) // for the copy to be acked too early, if it would be
		ending.Store(true)
		if fate == "is cut off" {
			cutOff()
		}
		close(goOn)
		pods.Wait()
		cutOff()
	}
	t.expectEffects(0, 3, 5)
}

func idsAreExact(t *shaped) {
	long := strings.Repeat("x", 1999)
	var distinct []*consumer.Message
	for i, id := range []string{"e", "E", "é", "e ", "e\x00", "e\u0301", "\xff", "\xfe", "'); --", "a,b", long + "1", long + "2", long[:64], long[:65], long[:66]} {
		distinct = append(distinct, event(id, i))
	}
	p := t.pod("billing", effect)
	t.deliver(p, slices.Concat(distinct[:8], distinct[:8])...)
	t.deliver(p, distinct...)
	t.deliver(p, distinct...)
	if err := p(t.Context(), event("", 99), distinct[0])[0]; ack.Decide(err).Outcome != ack.DeadLettered || !strings.Contains(err.Error(), `header "id"`) {
		t.Errorf("an empty id gave %v", err)
	}
	t.expectEffects(upTo(len(distinct))...)
}

func idsAreScoped(t *shaped) {
	otherTopic, replayed := event("same", 2), event("same", 3)
	otherTopic.Topic, replayed.Topic = "refunds", "orders.dlq"
	origin := consumer.Header{Key: consumer.HeaderOriginTopic, Value: []byte("orders")}
	otherTopic.Headers = append(otherTopic.Headers, origin) // passed on by a handler of orders
	replayed.Headers = append(replayed.Headers, origin, consumer.Header{Key: consumer.HeaderFailedAt, Value: []byte("2027-01-01T00:00:00Z")})
	for range 2 { // a second deployment
		billing := t.pod("billing", effect)
		t.deliver(billing, event("same", 0))
		t.deliver(t.pod("email", effect), event("same", 1))
		t.deliver(billing, otherTopic, replayed)
	}
	t.expectEffects(0, 1, 2)
}

func sweepsOnlyExpired(t *shaped) {
	kept := t.pod("billing", effect)
	t.deliver(kept, event("kept", 0))
	nothing := func(context.Context, *sqlx.Tx, *consumer.Message) error { return nil }
	t.deliver(batchPod(t.open(idempotency.Config{Consumer: "brief", Retention: time.Second}), nothing), events(2500)...)
	t.eventually("the sweep", func() bool { return t.count("lastcall_events") == 1 })
	t.deliver(kept, event("kept", 1))
	t.expectEffects(0)
}

func outsideEffect(t *shaped) {
	leases, err := sqllock.Open(t.Context(), t.db)
	t.must(err)
	locker, err := lock.New(leases, lock.Config{Logger: t.logger()})
	t.must(err)
	calls := 0
	var handle consumer.Handler
	handle = t.open(idempotency.Config{Consumer: "email"}).OnceOutside(locker, byHeader, func(ctx context.Context, m *consumer.Message) error {
		if err := handle(ctx, m); !ack.Decide(err).Free {
			t.Errorf("a copy that met the live claim gave %v", err)
		}
		if calls++; calls == 1 {
			return errors.New("refused")
		}
		return nil
	})
	if err := handle(t.Context(), event("a", 0)); err == nil || ack.Decide(err).Free {
		t.Errorf("the failing call gave %v", err)
	}
	t.deliver(t.pod("email", effect), event("a", 0)) // the same event's effect in the database
	for range 3 {
		t.must(handle(t.Context(), event("a", 0)))
	}
	if calls != 2 {
		t.Errorf("%d calls, want 2", calls)
	}
}
