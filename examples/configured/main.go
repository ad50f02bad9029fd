// Configured is a worker whose broker and settings come from a file. From this directory:
//
//	KAFKA_ADDRS=localhost:9092 go run .
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"

	"github.com/lastcall/lastcall/config"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/lifecycle"
)

var program = config.Bindings{
	Brokers:  []config.Broker{kafka.Broker{}, rocketmq.Broker{}},
	Handlers: map[string]consumer.Handler{"orders": consumer.JSON(bill), "receipts": sendReceipt},
	Batches:  map[string]consumer.BatchHandler{"clicks": countClicks},
}

func main() {
	file := flag.String("config", "lastcall.yaml", "the configuration file")
	flag.Parse()

	settings, err := config.Load(*file, program)
	if err != nil {
		log.Fatal(err)
	}
	worker, err := consumer.New(settings.Broker, settings.Consumer)
	if err != nil {
		log.Fatal(err)
	}
	app := lifecycle.New(settings.Lifecycle)
	app.Add(worker)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

type order struct{ ID string }

func bill(ctx context.Context, _ *consumer.Message, o order) error {
	slog.InfoContext(ctx, "billed", "order", o.ID)
	return nil
}

func sendReceipt(ctx context.Context, m *consumer.Message) error {
	slog.InfoContext(ctx, "receipt sent", "offset", m.Offset)
	return nil
}

func countClicks(ctx context.Context, clicks []*consumer.Message) error {
	slog.InfoContext(ctx, "counted", "clicks", len(clicks))
	return nil
}
