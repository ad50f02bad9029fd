package outbox_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/outbox"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	db := sqlx.MustOpen("sqlite", ":memory:")
	defer db.Close()
	db.SetMaxOpenConns(1)
	publisher := consumertest.NewBroker() // in production, from a broker's NewPublisher
	publisher.CreateTopic("stock", 1)
	events, err := outbox.Open(ctx, db, publisher, outbox.Config{Service: "warehouse", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}

	tx := db.MustBegin()
	if err := events.Enqueue(ctx, tx, consumer.Message{Topic: "stock", Key: []byte("tea"), Value: []byte("98 left")}); err != nil {
		log.Panic(err)
	}
	if err := tx.Commit(); err != nil {
		log.Panic(err)
	}

	time.AfterFunc(time.Second, stop) // as SIGTERM would
	// A stop flushes. In a worker, add the outbox to the lifecycle.App instead.
	fmt.Println("stopped:", events.Run(ctx))
	fmt.Printf("published: %s\n", publisher.Messages("stock")[0].Value)
	// Output:
	// stopped: <nil>
	// published: 98 left
}
