//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/outbox"
	"github.com/lastcall/lastcall/scheduler"
)

// asWorker, as its first argument, makes the test binary a user's worker.
const asWorker = "drilled-worker"

func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func drilledWorker(kind string, args []string) {
	var broker consumer.Broker = kafka.Broker{}
	app := lifecycle.New(lifecycle.Config{Grace: 2 * time.Second, PreStop: lifecycle.NoPreStop})
	topics := []consumer.Topic{{Name: "orders", Concurrency: 256, Handler: func(context.Context, *consumer.Message) error { return errors.New("no") }}}
	switch kind {
	case "slow":
		topics[0].Handler = func(ctx context.Context, _ *consumer.Message) error {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(2500 * time.Millisecond):
				return nil
			}
		}
	case "rocketmq":
		fmt.Print("\x1b]0;title\a")
		broker = rocketmq.Broker{}
	case "complete":
		app, broker, topics = completeWorker(args[0], args[1])
	}
	app.Add(orExit(consumer.New(broker, consumer.Config{Group: "billing", Topics: topics})))
	orExit(0, app.Run(context.Background()))
}

// completeWorker has every part that could touch production, which is at addr. A part that runs ends the process.
func completeWorker(addr, dsn string) (*lifecycle.App, consumer.Broker, []consumer.Topic) {
	ctx := context.Background()
	broker := kafka.Broker{Addrs: []string{addr}, SASL: &kafka.SASL{Mechanism: kafka.Plain, User: "u", Password: "p"}}
	other := rocketmq.Broker{NameServers: []string{addr}}
	publisher, otherPublisher := orExit(broker.NewPublisher(ctx)), orExit(other.NewPublisher(ctx))
	db := sqlx.MustOpen("sqlite", dsn)
	events := orExit(outbox.Open(ctx, db, publisher, outbox.Config{Service: "billing"}))
	leases := orExit(sqllock.Open(ctx, db))

	app := lifecycle.New(lifecycle.Config{ProbeAddr: addr, Withdraw: lifecycle.NoWithdraw})
	app.Check(broker.Check(), other.Check())
	app.Resource("kafka", publisher)
	app.Resource("rocketmq", otherPublisher)
	app.Register(fatalRegistrar{})
	app.Add(events, lifecycle.HTTP(&http.Server{Addr: addr}),
		orExit(lock.New(leases, lock.Config{})).Elect("leader", func(context.Context, *lock.Lease) error { return ran("the leader") }),
		orExit(scheduler.New(leases, scheduler.Config{Service: "billing", Jobs: []scheduler.Job{{
			Name: "job", Schedule: "@every 1s", Run: func(context.Context, scheduler.Run) error { return ran("the job") },
		}}})))

	bill := func(ctx context.Context, m *consumer.Message) error {
		if origin := m.Header(consumer.HeaderOriginTopic); m.Topic != "orders" || origin != nil && string(origin) != "orders" {
			return ran("a handler, with a throw-away name,")
		}
		if m.Offset%10 == 1 && m.Attempt == 1 {
			return errors.New("to the retry topic")
		}
		out := consumer.Message{Topic: "invoices", Value: m.Value}
		tx := db.MustBeginTx(ctx, nil)
		return errors.Join(events.Enqueue(ctx, tx, out), tx.Commit(), publisher.Publish(ctx, out), otherPublisher.Publish(ctx, out))
	}
	refund := func(_ context.Context, batch []*consumer.Message) error {
		results := make(consumer.BatchErrors, len(batch))
		for i, m := range batch {
			if m.Topic != "refunds" {
				return ran("a batch handler, with a throw-away name,")
			}
			if m.Offset%10 == 1 && m.Attempt == 1 {
				results[i] = errors.New("once")
			}
		}
		return results
	}
	return app, broker, []consumer.Topic{
		{Name: "orders", Handler: bill, Ordering: consumer.OrderNone, DeadLetterTopic: "real-dlq", Retry: consumer.Retry{Durable: true, Backoff: 20 * time.Millisecond}},
		{Name: "refunds", Batch: consumer.Batch{Handler: refund}, Retry: consumer.Retry{Backoff: 20 * time.Millisecond}},
	}
}

func ran(part string) error {
	log.Print(part, " ran in a drill")
	os.Exit(1)
	return nil
}

type fatalRegistrar struct{}

func (fatalRegistrar) Name() string                     { return "registry" }
func (fatalRegistrar) Register(context.Context) error   { return ran("Register") }
func (fatalRegistrar) Deregister(context.Context) error { return ran("Deregister") }
func (fatalRegistrar) Staleness() time.Duration         { return 0 }
