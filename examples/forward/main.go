// Forward copies "orders" to "invoices" over SASL and TLS. It shows middleware,
// per-topic settings, and a publisher that outlives the handlers that use it.
package main

import (
	"context"
	"crypto/tls"
	"log"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/IBM/sarama"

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
	broker := kafka.Broker{
		Addrs: strings.Split(os.Getenv("KAFKA_ADDRS"), ","),
		TLS:   &tls.Config{}, // the system's roots; add Certificates for mutual TLS
		SASL:  &kafka.SASL{Mechanism: kafka.SCRAMSHA512, User: "billing", Password: os.Getenv("KAFKA_PASSWORD")},
		Configure: func(c *sarama.Config) {
			c.Consumer.Group.Session.Timeout = 30 * time.Second
		},
	}
	publisher, err := broker.NewPublisher(ctx)
	if err != nil {
		return err
	}
	orders, err := consumer.New(broker, consumer.Config{
		Group:      "invoicing",
		Middleware: []consumer.Middleware{logSlow},
		Topics: []consumer.Topic{{
			Name:    "orders",
			Timeout: 10 * time.Second,
			Retry:   consumer.Retry{Attempts: 20, MaxBackoff: 5 * time.Minute},
			Handler: func(ctx context.Context, m *consumer.Message) error {
				return publisher.Publish(ctx, consumer.Message{Topic: "invoices", Key: m.Key, Value: m.Value})
			},
		}},
	})
	if err != nil {
		return err
	}

	app := lifecycle.New(lifecycle.Config{Grace: 45 * time.Second, PreStop: lifecycle.NoPreStop})
	app.Resource("publisher", publisher) // closed after the last handler and commit
	app.Add(orders)
	return app.Run(ctx)
}

func logSlow(next consumer.Handler) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		began := time.Now()
		err := next(ctx, m)
		if took := time.Since(began); took > time.Second {
			slog.WarnContext(ctx, "slow message", "topic", m.Topic, "offset", m.Offset, "took", took)
		}
		return err
	}
}
