package rocketmq_test

import (
	"context"
	"log"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/lifecycle"
)

func Example() {
	broker := rocketmq.Broker{NameServers: []string{"localhost:9876"}, Tags: []string{"paid", "refunded"}}
	orders, err := consumer.New(broker, consumer.Config{
		Group: "billing",
		Topics: []consumer.Topic{{Name: "orders", Handler: func(_ context.Context, m *consumer.Message) error {
			log.Printf("order %s is %s", m.Key, m.Header(rocketmq.HeaderTag))
			return nil
		}}},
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
