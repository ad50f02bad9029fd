// Service is a worker that also serves HTTP, with checks, probes and background tasks.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	broker := kafka.Broker{Addrs: strings.Split(os.Getenv("KAFKA_ADDRS"), ",")}
	db, err := sqlx.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}

	app := lifecycle.New(lifecycle.Config{Grace: 45 * time.Second, PreStop: lifecycle.NoPreStop, ProbeAddr: ":8081"})
	app.Resource("db", db)
	app.Check(lifecycle.Database("db", db), broker.Check(), lifecycle.Check{Name: "prices", Run: loadPrices})
	mail := app.NewExecutor("mail", 32)
	orders, err := consumer.New(broker, consumer.Config{
		Group: "billing",
		Topics: []consumer.Topic{{Name: "orders", Handler: func(ctx context.Context, m *consumer.Message) error {
			return mail.Go(ctx, func(ctx context.Context) error { return sendReceipt(ctx, m) })
		}}},
	})
	if err != nil {
		return err
	}
	app.Add(orders, lifecycle.HTTP(&http.Server{Addr: ":8080", Handler: http.HandlerFunc(events), ReadHeaderTimeout: 10 * time.Second}))
	return app.Run(ctx)
}

func loadPrices(ctx context.Context) error {
	slog.InfoContext(ctx, "warming up")
	return nil
}

func sendReceipt(ctx context.Context, m *consumer.Message) error {
	slog.InfoContext(ctx, "sending a receipt", "offset", m.Offset)
	return nil
}

func events(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		select {
		case now := <-time.After(time.Second):
			fmt.Fprintf(w, "data: %d\n\n", now.Unix())
			_ = http.NewResponseController(w).Flush()
		case <-lifecycle.Draining(r.Context()):
			return // the client reconnects, to another pod
		case <-r.Context().Done():
			return
		}
	}
}
