// Orders takes stock, writes a ledger row and announces the result, once for each
// order event, however often the event is delivered and wherever the process dies.
//
// It needs PostgreSQL, and the topics "orders" and "stock". An event looks like
// {"event_id": "e-1", "order_id": "o-1", "sku": "tea", "quantity": 2}.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/outbox"
)

const tables = `
CREATE TABLE IF NOT EXISTS stock (sku text PRIMARY KEY, quantity integer NOT NULL);
CREATE TABLE IF NOT EXISTS stock_ledger (order_id text NOT NULL, sku text NOT NULL, change integer NOT NULL);
INSERT INTO stock VALUES ('tea', 100) ON CONFLICT DO NOTHING`

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	db, err := sqlx.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, tables); err != nil {
		return err
	}
	broker := kafka.Broker{Addrs: strings.Split(os.Getenv("KAFKA_ADDRS"), ",")}
	publisher, err := broker.NewPublisher(ctx)
	if err != nil {
		return err
	}
	events, err := outbox.Open(ctx, db, publisher, outbox.Config{Service: "warehouse"})
	if err != nil {
		return err
	}
	store, err := idempotency.Open(ctx, db, idempotency.Config{Consumer: "take-stock"})
	if err != nil {
		return err
	}
	orders, err := consumer.New(broker, consumer.Config{
		Group: "warehouse",
		Topics: []consumer.Topic{{
			Name: "orders",
			// The event's id, not the order's: one order has many events.
			Handler: store.Once(idempotency.EventIDField("event_id"), takeStock(events)),
		}},
	})
	if err != nil {
		return err
	}

	app := lifecycle.New(lifecycle.Config{})
	app.Resource("db", db)
	app.Resource("publisher", publisher)
	app.Resource("idempotency", store)
	app.Add(orders, events)
	return app.Run(ctx)
}

type order struct {
	ID       string `json:"order_id"`
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

func takeStock(events *outbox.Outbox) idempotency.Handler {
	return func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
		var o order
		if err := json.Unmarshal(m.Value, &o); err != nil {
			return ack.DeadLetter(err)
		}
		var left int
		if err := tx.GetContext(ctx, &left, "UPDATE stock SET quantity = quantity - $1 WHERE sku = $2 RETURNING quantity", o.Quantity, o.SKU); err != nil {
			return fmt.Errorf("taking stock: %w", err)
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO stock_ledger VALUES ($1, $2, $3)", o.ID, o.SKU, -o.Quantity); err != nil {
			return err
		}
		return events.Enqueue(ctx, tx, consumer.Message{Topic: "stock", Key: []byte(o.SKU), Value: fmt.Appendf(nil, `{"left":%d}`, left)})
	}
}
