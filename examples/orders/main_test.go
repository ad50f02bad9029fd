package main

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/outbox"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestEventSentTwiceTakesStockOnce(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	db := sqlx.MustOpen("sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=busy_timeout(5000)")
	db.MustExec(tables)
	broker := consumertest.NewBroker()
	broker.CreateTopic("orders", 2)
	broker.CreateTopic("stock", 1)
	_ = broker.Publish(ctx, consumer.Message{Topic: "orders", Value: []byte(`{"event_id":"e-1","order_id":"o-1","sku":"tea","quantity":2}`)})
	broker.Duplicate("orders")

	events := must(outbox.Open(ctx, db, broker, outbox.Config{Service: "warehouse"}))
	store := must(idempotency.Open(ctx, db, idempotency.Config{Consumer: "take-stock"}))
	app := lifecycle.New(lifecycle.Config{})
	app.Resource("db", db)
	app.Resource("idempotency", store)
	app.Add(events, must(consumer.New(broker, consumer.Config{Group: "warehouse", Topics: []consumer.Topic{{
		Name: "orders", Handler: store.Once(idempotency.EventIDField("event_id"), takeStock(events)),
	}}})))
	go func() {
		defer stop()
		_ = broker.WaitSettled(ctx, "warehouse", "orders")
	}()
	if err := app.Run(ctx); err != nil {
		t.Fatal(err)
	}
	if got := broker.Messages("stock"); len(got) != 1 || string(got[0].Value) != `{"left":98}` || len(broker.Outcomes("warehouse", "orders").Acked) != 2 {
		t.Errorf("announced %+v", got)
	}
}
