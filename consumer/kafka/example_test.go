package kafka_test

import (
	"context"
	"log"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/lifecycle"
)

func bill(_ context.Context, order []byte) error {
	log.Printf("billing an order of %d bytes", len(order))
	return nil
}

// This worker joins a live group of sarama or Watermill members, and behaves as they do.
// The file docs/migration.md has the further steps.
func Example_migration() {
	broker := kafka.Broker{
		Addrs:         []string{"localhost:9092"},
		Rebalance:     kafka.Both, // joins the eager members that are still there
		StartAtNewest: true,       // if the old worker had sarama's default
	}
	orders, err := consumer.New(broker, consumer.Config{
		Group: "billing", // the same group, and so the same offsets
		Topics: []consumer.Topic{{
			Name:     "orders",
			Ordering: consumer.OrderByPartition, // one at a time in each partition, as before
			Handler: func(ctx context.Context, m *consumer.Message) error {
				return bill(ctx, m.Value)
			},
		}},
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

func ExampleBroker_NewPublisher() {
	ctx := context.Background()
	broker := kafka.Broker{
		Addrs: []string{"localhost:9092"},
		// Only for a topic that sarama's producers have written. The default is the Java client's.
		Configure: func(c *sarama.Config) { c.Producer.Partitioner = sarama.NewHashPartitioner },
	}
	publisher, err := broker.NewPublisher(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer publisher.Close() // in a worker, give it to App.Resource
	if err := publisher.Publish(ctx, consumer.Message{Topic: "invoices", Key: []byte("7"), Value: []byte("sent")}); err != nil {
		log.Print(err)
	}
}
