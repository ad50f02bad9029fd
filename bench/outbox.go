package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/outbox"
)

var enqueueRate = metric{"enqueued/s, 1,000 to a transaction", 0}

func outboxCases() (cases []benchCase) {
	for _, rows := range []int{100_000, 1_000_000} {
		enter := func(name string, start func(context.Context, *env) (*servers.SQL, error)) contender {
			return contender{name, "the defaults.", func(ctx context.Context, e *env) (sample, error) {
				server, err := start(ctx, e)
				if err != nil {
					return nil, err
				}
				return measureOutbox(ctx, e, server, scaled(e, rows))
			}}
		}
		cases = append(cases, benchCase{
			name:       fmt.Sprint("outbox/", rows),
			about:      "The relay clears a backlog of 100-byte messages, under 10,000 keys, into Kafka.",
			once:       true,
			contenders: []contender{enter("postgres", postgresServer), enter("mariadb", mariaDBServer)},
			metrics:    []metric{messageRate, enqueueRate},
		})
	}
	return cases
}

// countingPublisher ends a context once the broker has confirmed all that was left.
type countingPublisher struct {
	consumer.Publisher
	left atomic.Int64
	done context.CancelFunc
}

func (p *countingPublisher) Publish(ctx context.Context, messages ...consumer.Message) error {
	err := p.Publisher.Publish(ctx, messages...)
	if err == nil && p.left.Add(-int64(len(messages))) <= 0 {
		p.done()
	}
	return err
}

func measureOutbox(ctx context.Context, e *env, server *servers.SQL, rows int) (sample, error) {
	b := &backlog{topic: "outbox-" + rand.Text()[:6]}
	dsn, err := server.NewDatabase(ctx)
	if err := errors.Join(err, b.fill(ctx, e, 0)); err != nil {
		return nil, err
	}
	db := sqlx.MustOpen(server.Driver, dsn)
	defer db.Close()
	publisher, err := kafka.Broker{Addrs: []string{b.addr}}.NewPublisher(ctx)
	if err != nil {
		return nil, err
	}
	defer publisher.Close()
	relaying, done := context.WithCancel(ctx)
	defer done()
	counted := &countingPublisher{Publisher: publisher, done: done}
	box, err := outbox.Open(ctx, db, counted, outbox.Config{Service: "bench", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}

	began := time.Now()
	for messages := make([]consumer.Message, 1000); counted.left.Load() < int64(rows); counted.left.Add(int64(len(messages))) {
		for i := range messages {
			record := b.record(b.nextKey[i%partitions](), 0)
			messages[i] = consumer.Message{Topic: b.topic, Key: record.Key, Value: record.Value}
		}
		tx, err := db.BeginTxx(ctx, nil)
		if err == nil {
			err = errors.Join(box.Enqueue(ctx, tx, messages...), tx.Commit())
		}
		if err != nil {
			return nil, err
		}
	}
	total, enqueued := float64(counted.left.Load()), time.Now()
	err = errors.Join(box.Run(relaying), context.Cause(ctx))
	return sample{messageRate: total / time.Since(enqueued).Seconds(), enqueueRate: total / enqueued.Sub(began).Seconds()}, err
}
