package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	broker := consumertest.NewBroker() // in production, kafka.Broker{Addrs: ...}
	broker.CreateTopic("orders", 1)
	_ = broker.Publish(ctx,
		consumer.Message{Topic: "orders", Key: []byte("7"), Value: []byte("created")},
		consumer.Message{Topic: "orders", Key: []byte("7")},
		consumer.Message{Topic: "orders", Key: []byte("7"), Value: []byte("paid")})

	orders, err := consumer.New(broker, consumer.Config{
		Group:  "billing",
		Logger: slog.New(slog.DiscardHandler),
		Topics: []consumer.Topic{{
			Name: "orders",
			Handler: func(_ context.Context, m *consumer.Message) error {
				if m.Value == nil {
					return ack.DeadLetter(errors.New("no event"))
				}
				fmt.Printf("order %s %s\n", m.Key, m.Value)
				return nil
			},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		defer stop()
		_ = broker.WaitSettled(ctx, "billing", "orders")
	}()
	fmt.Println("stopped:", orders.Run(ctx))
	fmt.Printf("dead letter: %s\n", broker.Messages("orders.dlq")[0].Header(consumer.HeaderError))
	// Output:
	// order 7 created
	// order 7 paid
	// stopped: <nil>
	// dead letter: no event
}
