package demo

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/lifecycle"
)

// effectRetention is short, so that the ids that the demo leaves in a real database soon expire.
const effectRetention = time.Hour

// newEffect returns a handler that adds a row for each message. Nothing in its table prevents a second.
func newEffect(ctx context.Context, app *lifecycle.App, db *sqlx.DB, prefix string, logger *slog.Logger) (consumer.Handler, error) {
	store, err := idempotency.Open(ctx, db, idempotency.Config{Consumer: prefix, Retention: effectRetention, Logger: logger})
	if err != nil {
		return nil, err
	}
	app.Resource("idempotency", store)
	number := func(m *consumer.Message) (string, error) { return string(m.Value), nil }
	return store.OnceGrouped(number, func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
		id, err := strconv.Atoi(string(m.Value))
		if err == nil {
			_, err = tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO %s_effects VALUES (%d)", prefix, id))
		}
		return err
	}), nil
}

// Effects compares the business table with what was sent.
type Effects struct {
	// Twice counts the rows after a message's first.
	Twice int
	// Missing counts the messages that have no row.
	Missing int
}

func countEffects(rows []int, sent int) Effects {
	twice, missing := compare(rows, 0, sent-1)
	return Effects{twice, missing}
}
