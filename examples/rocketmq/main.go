// Rocketmq consumes the paid and refunded messages of the RocketMQ topic
// "orders". Only the broker differs from a worker on Kafka.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"strings"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	broker := rocketmq.Broker{
		NameServers: strings.Split(os.Getenv("NAMESRV_ADDR"), ";"),
		AccessKey:   os.Getenv("ROCKETMQ_ACCESS_KEY"),
		SecretKey:   os.Getenv("ROCKETMQ_SECRET_KEY"),
		Tags:        []string{"paid", "refunded"},
	}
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
	slog.InfoContext(ctx, "billed", "order", string(m.Key), "event", string(m.Header(rocketmq.HeaderTag)))
	return nil
}
