package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
)

const consumerName = "ledger"

// shape is one way to use the idempotency store.
type shape struct {
	name, settings string
	// speedUp is the least multiple of the hand-written rate that it must reach.
	speedUp float64
	// messages outlast a measurement.
	messages int
	// topic's handler gives each message to committed once it is applied.
	topic func(store *idempotency.Store, d dialect, committed func(value []byte) error) consumer.Topic
}

const mostMessages = 400_000

var paymentID = idempotency.EventIDField("event_id")

var shapes = []shape{{
	name: "once", settings: "Once, with the defaults.", speedUp: 0.9, messages: 50_000,
	topic: func(store *idempotency.Store, d dialect, committed func([]byte) error) consumer.Topic {
		return consumer.Topic{Handler: then(store.Once(paymentID, d.pay), committed)}
	},
}, {
	name: "grouped", settings: "OnceGrouped, with concurrency 512.", speedUp: 3.5, messages: 150_000,
	topic: func(store *idempotency.Store, d dialect, committed func([]byte) error) consumer.Topic {
		return consumer.Topic{Concurrency: 512, Handler: then(store.OnceGrouped(paymentID, d.pay), committed)}
	},
}, {
	name: "batch", settings: "OnceBatch, with the defaults, and one insert for the batch's ledger rows.", speedUp: 12, messages: mostMessages,
	topic: func(store *idempotency.Store, d dialect, committed func([]byte) error) consumer.Topic {
		handler := store.OnceBatch(paymentID, d.payAll)
		return consumer.Topic{Batch: consumer.Batch{Handler: func(ctx context.Context, messages []*consumer.Message) error {
			err := handler(ctx, messages)
			results, itemised := errors.AsType[consumer.BatchErrors](err)
			for i, m := range messages {
				if err == nil || itemised && results[i] == nil {
					if err := committed(m.Value); err != nil {
						return err
					}
				}
			}
			return err
		}}}
	},
}}

func (sh shape) apply(ctx context.Context, s subscription, d dialect, pool *sqlx.DB) error {
	store, err := idempotency.Open(ctx, pool, idempotency.Config{Consumer: consumerName})
	if err != nil {
		return err
	}
	return errors.Join(runLastcall(ctx, kafkaAt(s.addr), s, sh.topic(store, d, s.handle)), store.Close())
}

func then(handler consumer.Handler, committed func(value []byte) error) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		if err := handler(ctx, m); err != nil {
			return err
		}
		return committed(m.Value)
	}
}

func (d dialect) pay(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
	var p payment
	if err := json.Unmarshal(m.Value, &p); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, d.insertEntry, p.EventID, p.Account, p.Amount)
	return err
}

func (d dialect) payAll(ctx context.Context, tx *sqlx.Tx, messages []*consumer.Message) error {
	payments := make([]payment, len(messages))
	for i, m := range messages {
		if err := json.Unmarshal(m.Value, &payments[i]); err != nil {
			return err
		}
	}
	statement, args := d.insertEntries(payments)
	_, err := tx.ExecContext(ctx, statement, args...)
	return err
}

func applyWithoutIDs(ctx context.Context, s subscription, d dialect, pool *sqlx.DB) error {
	handler := func(ctx context.Context, messages []*consumer.Message) error {
		tx, err := pool.BeginTxx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		for _, m := range messages {
			if err := d.pay(context.WithoutCancel(ctx), tx, m); err != nil {
				return err
			}
		}
		if err := tx.Commit(); err != nil {
			return err
		}
		for _, m := range messages {
			err = errors.Join(err, s.handle(m.Value))
		}
		return err
	}
	return runLastcall(ctx, kafkaAt(s.addr), s, consumer.Topic{Batch: consumer.Batch{Size: 128, Handler: handler}})
}
