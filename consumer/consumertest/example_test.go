package consumertest_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
)

// A handler that is not idempotent bills twice when a producer resends.
func ExampleBroker_Duplicate() {
	ctx, stop := context.WithCancel(context.Background())
	broker := consumertest.NewBroker()
	broker.CreateTopic("orders", 1)
	_ = broker.Publish(ctx, consumer.Message{Topic: "orders", Key: []byte("7")})
	broker.Duplicate("orders")

	orders, err := consumer.New(broker, consumer.Config{
		Group:  "billing",
		Logger: slog.New(slog.DiscardHandler),
		Topics: []consumer.Topic{{Name: "orders", Handler: func(_ context.Context, m *consumer.Message) error {
			fmt.Printf("billing order %s\n", m.Key)
			return nil
		}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		defer stop()
		_ = broker.WaitSettled(ctx, "billing", "orders")
	}()
	fmt.Println(orders.Run(ctx), len(broker.Outcomes("billing", "orders").Acked))
	// Output:
	// billing order 7
	// billing order 7
	// <nil> 2
}
