// Worker consumes the topic "orders" and stops cleanly on SIGTERM.
package main

import (
	"context"
	"encoding/json"
	"log"
	"log/slog"
	"os"
	"strings"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	broker := kafka.Broker{Addrs: strings.Split(os.Getenv("KAFKA_ADDRS"), ",")}
	orders, err := consumer.New(broker, consumer.Config{
		Group:  "billing",
		Topics: []consumer.Topic{{Name: "orders", Concurrency: 256, Handler: bill}},
	})
	if err != nil {
		log.Fatal(err)
	}
	app := lifecycle.New(lifecycle.Config{})
	app.Add(orders)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func bill(ctx context.Context, m *consumer.Message) error {
	var order struct{ ID string }
	if err := json.Unmarshal(m.Value, &order); err != nil {
		return ack.DeadLetter(err) // any other error would be retried
	}
	slog.InfoContext(ctx, "billed", "order", order.ID)
	return nil
}
