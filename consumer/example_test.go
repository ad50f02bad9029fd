package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/lifecycle"
)

// consumeAll runs a topic's handler on some values, and returns the broker once all are settled.
func consumeAll(topic consumer.Topic, values ...string) *consumertest.Broker {
	ctx, stop := context.WithCancel(context.Background())
	broker := consumertest.NewBroker()
	broker.CreateTopic(topic.Name, 1)
	for _, value := range values {
		_ = broker.Publish(ctx, consumer.Message{Topic: topic.Name, Value: []byte(value)})
	}
	c, err := consumer.New(broker, consumer.Config{Group: "billing", Topics: []consumer.Topic{topic}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		defer stop()
		_ = broker.WaitSettled(ctx, "billing", topic.Name)
	}()
	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}
	return broker
}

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

func ExampleJSON() {
	type order struct{ Cents int }
	topic := consumer.Topic{Name: "orders", Handler: consumer.JSON(func(_ context.Context, _ *consumer.Message, o order) error {
		fmt.Println("billing", o.Cents)
		return nil
	})}
	broker := consumeAll(topic, `{"cents":250}`, `{"cents":"many"}`)
	fmt.Printf("dead letter: %s\n", broker.Messages("orders.dlq")[0].Header(consumer.HeaderError))
	// Output:
	// billing 250
	// dead letter: cannot decode the message: the field "Cents" is not of type int
}

func ExampleBatch() {
	topic := consumer.Topic{Name: "clicks", Batch: consumer.Batch{
		Size: 3, Linger: time.Second,
		Handler: func(_ context.Context, messages []*consumer.Message) error {
			fmt.Println("a batch of", len(messages))
			results := make(consumer.BatchErrors, len(messages))
			for i, m := range messages {
				if len(m.Value) == 0 {
					results[i] = ack.DeadLetter(errors.New("no page"))
				}
			}
			return results
		},
	}}
	outcomes := consumeAll(topic, "/home", "", "/cart").Outcomes("billing", "clicks")
	fmt.Println(len(outcomes.Acked), "acked,", len(outcomes.DeadLettered), "dead-lettered")
	// Output:
	// a batch of 3
	// 2 acked, 1 dead-lettered
}

func ExampleRetry() {
	topic := consumer.Topic{
		Name:  "orders",
		Retry: consumer.Retry{Attempts: 3, Backoff: 10 * time.Millisecond},
		Handler: func(_ context.Context, m *consumer.Message) error {
			fmt.Println("attempt", m.Attempt)
			return errors.New("no such account")
		},
	}
	letter := consumeAll(topic, "order 7").Messages("orders.dlq")[0]
	fmt.Printf("dead letter after %s attempts\n", letter.Header(consumer.HeaderAttempts))
	// Output:
	// attempt 1
	// attempt 2
	// attempt 3
	// dead letter after 3 attempts
}

// A long handler gives its message back when a drain begins, and spends no attempt on that.
func ExampleHandler_long() {
	export := func(ctx context.Context, m *consumer.Message) error {
		for page := range 3 { // in production, from the place that it has saved
			select {
			case <-lifecycle.Draining(ctx):
				return ack.Postpone(time.Millisecond, errors.New("the next owner goes on"))
			default:
				fmt.Printf("%s, page %d\n", m.Value, page+1)
			}
		}
		return nil
	}
	consumeAll(consumer.Topic{Name: "exports", Handler: export}, "march")
	// Output:
	// march, page 1
	// march, page 2
	// march, page 3
}
