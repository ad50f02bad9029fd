package effects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/outbox"
)

const (
	// workerEnv holds settings as JSON, and makes the test binary a worker.
	workerEnv = "LASTCALL_EFFECTS_WORKER"
	// baitHeader marks a message whose ack the worker withholds once it has
	// applied it, so that a kill lands between the SQL commit and the offset's.
	baitHeader = "bait"

	once        = "Once"
	onceGrouped = "OnceGrouped"
	onceBatch   = "OnceBatch"
)

type settings struct {
	Kafka, Driver, DSN, Shape string
	Group, In, Out            string
}

type worker struct {
	settings
	outbox *outbox.Outbox
	ran    sync.Map // of the events that reached the handler in this process
}

func work(ctx context.Context, settings string) error {
	var w worker
	if err := json.Unmarshal([]byte(settings), &w.settings); err != nil {
		return err
	}
	db, err := sqlx.Open(w.Driver, w.DSN)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(16)
	broker := kafka.Broker{
		Addrs:     []string{w.Kafka},
		Configure: func(c *sarama.Config) { c.Consumer.Group.Session.Timeout = 3 * time.Second },
	}
	publisher, err := broker.NewPublisher(ctx)
	if err != nil {
		return err
	}
	if w.outbox, err = outbox.Open(ctx, db, publisher, outbox.Config{Service: "bank"}); err != nil {
		return err
	}
	store, err := idempotency.Open(ctx, db, idempotency.Config{Consumer: "credit"})
	if err != nil {
		return err
	}
	member, err := consumer.New(broker, consumer.Config{Group: w.Group, Topics: []consumer.Topic{w.topic(store)}})
	if err != nil {
		return err
	}

	app := lifecycle.New(lifecycle.Config{})
	app.Resource("db", db)
	app.Resource("publisher", publisher)
	app.Resource("idempotency", store)
	app.Add(member, w.outbox)
	return fleet.Serve(app, func() bool { return len(member.Status()) > 0 })
}

func (w *worker) topic(store *idempotency.Store) consumer.Topic {
	// An outage that spent attempts would use these up within moments.
	topic := consumer.Topic{Name: w.In, Retry: consumer.Retry{Attempts: 2, Backoff: 50 * time.Millisecond, MaxBackoff: 500 * time.Millisecond}}
	id := idempotency.EventIDField("id")
	switch w.Shape {
	case once:
		topic.Handler = w.observed(store.Once(id, w.credit))
	case onceGrouped:
		topic.Handler, topic.Concurrency = w.observed(store.OnceGrouped(id, w.credit)), 512
	case onceBatch:
		topic.Batch.Handler = w.observedBatch(store.OnceBatch(id, w.creditAll))
	}
	return topic
}

var errFirstAttempt = errors.New("this event fails on its first attempt")

// credit is not idempotent. It fails after its writes, which must then roll back.
func (w *worker) credit(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
	e, err := parseEvent(m.Value)
	if err != nil {
		return ack.DeadLetter(err)
	}
	w.ran.Store(e, true)
	if _, err := tx.ExecContext(ctx, tx.Rebind("UPDATE accounts SET balance = balance + ? WHERE id = ?"), e.amount(), e.account()); err != nil {
		return fmt.Errorf("crediting: %w", err)
	}
	if err := w.outbox.Enqueue(ctx, tx, e.message(w.Out, string(m.Key))); err != nil {
		return err
	}
	if e.failsOnce() && m.Attempt == 1 {
		return errFirstAttempt
	}
	return nil
}

// creditAll names the message at fault on half the partitions, and on the others leaves the search to the store.
func (w *worker) creditAll(ctx context.Context, tx *sqlx.Tx, messages []*consumer.Message) error {
	for i, m := range messages {
		switch err := w.credit(ctx, tx, m); {
		case errors.Is(err, errFirstAttempt) && m.Partition%2 == 0:
			results := make(consumer.BatchErrors, len(messages))
			results[i] = err
			return results
		case err != nil:
			return err
		}
	}
	return nil
}

func (w *worker) observed(next consumer.Handler) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		err := next(ctx, m)
		w.observe(ctx, m, err)
		return err
	}
}

func (w *worker) observedBatch(next consumer.BatchHandler) consumer.BatchHandler {
	return func(ctx context.Context, messages []*consumer.Message) error {
		err := next(ctx, messages)
		results, itemised := errors.AsType[consumer.BatchErrors](err)
		if !itemised {
			results = slices.Repeat([]error{err}, len(messages))
		}
		for i, m := range messages {
			w.observe(ctx, m, results[i])
		}
		return err
	}
}

// observe records the store's result before the consumer sees it.
func (w *worker) observe(ctx context.Context, m *consumer.Message, result error) {
	e, err := parseEvent(m.Value)
	if err != nil {
		log.Fatal(err)
	}
	how := failed
	switch _, ran := w.ran.Load(e); {
	case result == nil && ran:
		how = applied
	case result == nil:
		how = duplicate
	case ack.Decide(result).Free:
		how = postponed
	}
	if err := fleet.Append(entry{time.Now(), os.Getpid(), e, int(m.Partition), int(m.Offset), m.Attempt, how}.line()); err != nil {
		log.Fatal(err)
	}
	if how == applied && m.Header(baitHeader) != nil {
		wait.Sleep(ctx, 10*time.Second)
	}
}
