package stores_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
)

var (
	shapes = []string{"single", "grouped", "batch"}
	byKey  = func(m *consumer.Message) (string, error) { return string(m.Key), nil }
)

// inEachShape runs test on each driver. The shapes take turns on one database, with an empty table of effects.
func inEachShape(t *testing.T, test func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string)) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) { inEachShapeOn(t, d, test) })
}

func inEachShapeOn(t *testing.T, d sqltest.Database, test func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string)) {
	admin := d.Connect(t)
	for _, shape := range shapes {
		t.Run(shape, func(t *testing.T) {
			sqltest.Exec(t, admin, "DROP TABLE IF EXISTS effects")
			sqltest.Exec(t, admin, "CREATE TABLE effects (n integer NOT NULL)")
			test(t, d, admin, shape)
		})
	}
}

func events(from, to int) (all []*consumer.Message) {
	for n := from; n < to; n++ {
		all = append(all, &consumer.Message{Topic: "orders", Offset: int64(n), Key: []byte(strconv.Itoa(n))})
	}
	return all
}

func effect(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
	_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO effects VALUES (%d)", m.Offset))
	return err
}

func expectOneEffectEach(t *testing.T, db *sqlx.DB, want int) {
	t.Helper()
	if all, distinct := sqltest.Count(t, db, "effects"), sqltest.Count(t, db, "(SELECT DISTINCT n FROM effects) d"); all != want || distinct != want {
		t.Errorf("%d effects of %d events, want %d", all, distinct, want)
	}
}

// openStore names the consumer after the test, unless config does.
func openStore(t *testing.T, db *sqlx.DB, config idempotency.Config) *idempotency.Store {
	t.Helper()
	config.Consumer, config.Logger = cmp.Or(config.Consumer, t.Name()), quiet
	store, err := idempotency.Open(sqltest.Bounded(t), db, config)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

// pod delivers messages at once, as the runtime would, and returns the result of each.
type pod func(context.Context, []*consumer.Message) []error

func newPod(store *idempotency.Store, shape string, handler idempotency.Handler) pod {
	switch shape {
	case "single":
		return concurrently(store.Once(byKey, handler))
	case "grouped":
		return concurrently(store.OnceGrouped(byKey, handler))
	}
	handle := store.OnceBatch(byKey, func(ctx context.Context, tx *sqlx.Tx, messages []*consumer.Message) error {
		for _, m := range messages {
			if err := handler(ctx, tx, m); err != nil {
				return err
			}
		}
		return nil
	})
	return func(ctx context.Context, messages []*consumer.Message) []error {
		const size = 5
		results := make([]error, len(messages))
		var all sync.WaitGroup
		for i := 0; i < len(messages); i += size {
			all.Go(func() {
				batch := messages[i:min(i+size, len(messages))]
				err := handle(ctx, batch)
				each, itemised := errors.AsType[consumer.BatchErrors](err)
				if !itemised {
					each = slices.Repeat([]error{err}, len(batch))
				}
				copy(results[i:], each)
			})
		}
		all.Wait()
		return results
	}
}

func concurrently(handle consumer.Handler) pod {
	return func(ctx context.Context, messages []*consumer.Message) []error {
		results := make([]error, len(messages))
		var all sync.WaitGroup
		for i, m := range messages {
			all.Go(func() { results[i] = handle(ctx, m) })
		}
		all.Wait()
		return results
	}
}

// deliver requires that every message is acked at once.
func (p pod) deliver(t *testing.T, messages []*consumer.Message) {
	t.Helper()
	must(t, cmp.Or(p(sqltest.Bounded(t), messages)...))
}

// settle redelivers until every message is acked, and requires that none spends an attempt.
func (p pod) settle(t *testing.T, messages []*consumer.Message) {
	t.Helper()
	for ctx := sqltest.Bounded(t); len(messages) > 0; {
		var again []*consumer.Message
		for i, err := range p(ctx, messages) {
			if err != nil && (!ack.Decide(err).Free || ctx.Err() != nil) {
				t.Errorf("message %d gave %v", messages[i].Offset, err)
				return
			} else if err != nil {
				again = append(again, messages[i])
			}
		}
		messages = again
	}
}

// expectBlamed requires that one message spends an attempt, and that the rest are acked.
func expectBlamed(t *testing.T, results []error, culprit int) {
	t.Helper()
	for i, err := range results {
		if (err != nil) != (i == culprit) || ack.Decide(err).Free {
			t.Errorf("message %d gave %v", i, err)
		}
	}
}
