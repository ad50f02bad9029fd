package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
)

func TestBadOrderIsDeadLettered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Hour) // of fake time
		broker := consumertest.NewBroker()
		broker.CreateTopic("orders", 4)
		_ = broker.Publish(ctx,
			consumer.Message{Topic: "orders", Key: []byte("7"), Value: []byte(`{"id":"7"}`)},
			consumer.Message{Topic: "orders", Key: []byte("8"), Value: []byte(`not JSON`)})

		orders, err := consumer.New(broker, consumer.Config{
			Group: "billing", Topics: []consumer.Topic{{Name: "orders", Handler: bill}},
		})
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			defer stop()
			_ = broker.WaitSettled(ctx, "billing", "orders")
		}()
		if err := orders.Run(ctx); err != nil {
			t.Fatal(err)
		}
		if got := broker.Outcomes("billing", "orders"); len(got.Acked) != 1 || len(got.DeadLettered) != 1 {
			t.Errorf("outcomes: %+v", got)
		}
	})
}
