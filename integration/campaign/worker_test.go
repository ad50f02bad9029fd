package campaign_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/outbox"
	"github.com/lastcall/lastcall/scheduler"
)

const (
	workerVariable = "LASTCALL_CAMPAIGN_WORKER"
	// lease is Kafka's session timeout, RocketMQ's lock lease, and the job's.
	lease = 6 * time.Second
	grace = 10 * time.Second
)

// No table has a unique key, so nothing but the library prevents a double.
var tables = []string{
	"CREATE TABLE effects (serial bigserial, event integer)",
	"CREATE INDEX ON effects (event)",
	"CREATE TABLE successes (place text, key text, worker text, began timestamptz, at timestamptz, followed boolean)",
	"CREATE TABLE follow_ups (place text, worker text)",
	"CREATE TABLE ticks (second bigint, began timestamptz, at timestamptz)",
	"CREATE TABLE vitals (worker text, at timestamptz, heap bigint, goroutines integer)",
}

// flaw is a deliberate mistake in a worker, for the checker to catch.
type flaw string

const (
	commitsFirst          flaw = "commit before the handler"
	skipsLastCommit       flaw = "skipped final commit"
	keyOutsideTransaction flaw = "key outside the transaction"
)

// endpoint says how to reach a cluster. Via maps its addresses to those of proxies.
type endpoint struct {
	Kafka, RocketMQ []string
	Via             map[string]string
}

func (e endpoint) Dial(network, addr string) (net.Conn, error) {
	return net.DialTimeout(network, e.Via[addr], lease)
}

func (e endpoint) open(ctx context.Context) (consumer.Broker, consumer.PublishCloser, error) {
	if e.Kafka == nil {
		b := rocketmq.Broker{NameServers: e.RocketMQ, LockLease: lease}
		if e.Via != nil {
			b.NameServers = []string{e.Via[e.RocketMQ[0]]}
		}
		p, err := b.NewPublisher(ctx)
		return b, p, err
	}
	b := kafka.Broker{Addrs: e.Kafka, Configure: func(c *sarama.Config) {
		c.Consumer.Group.Session.Timeout, c.Metadata.RefreshFrequency = lease, lease/2
		c.Net.Proxy.Enable, c.Net.Proxy.Dialer = e.Via != nil, e
	}}
	p, err := b.NewPublisher(ctx)
	return b, p, err
}

// names are those of a run's topics. The first is also the group's.
type names struct{ In, Out, Dead string }

type worker struct {
	names
	Name, DSN string
	Broker    endpoint
	Flaw      flaw

	db       *sqlx.DB
	outbox   *outbox.Outbox
	executor *lifecycle.Executor
}

func work(ctx context.Context, settings string) error {
	var w worker
	if err := json.Unmarshal([]byte(settings), &w); err != nil {
		return err
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	w.db = sqlx.MustOpen("pgx", w.DSN)
	w.db.SetMaxOpenConns(12)
	w.db.SetMaxIdleConns(12)
	broker, publisher, err := w.Broker.open(ctx)
	if err != nil {
		return err
	}
	var outboxErr error
	w.outbox, outboxErr = outbox.Open(ctx, w.db, publisher, outbox.Config{Service: "bank"})
	store, storeErr := idempotency.Open(ctx, w.db, idempotency.Config{Consumer: "bank"})
	locks, err := sqllock.Open(ctx, w.db)
	if err := errors.Join(outboxErr, storeErr, err); err != nil {
		return err
	}
	app := lifecycle.New(lifecycle.Config{Grace: grace, PreStop: lifecycle.NoPreStop})
	w.executor = app.NewExecutor("follow-ups", 64)
	if w.Flaw == skipsLastCommit {
		broker = forgetfulBroker{broker, app}
	}
	member, memberErr := consumer.New(broker, consumer.Config{Group: w.In, Topics: []consumer.Topic{{
		Name: w.In, DeadLetterTopic: w.Dead, Concurrency: 16, Retry: consumer.Retry{Backoff: 100 * time.Millisecond, MaxBackoff: time.Second},
		Handler: w.handler(store.Once(idempotency.EventIDHeader(eventHeader), w.apply)),
	}}})
	jobs, err := scheduler.New(locks, scheduler.Config{Service: "bank", TTL: lease, Jobs: []scheduler.Job{{
		Name: "tick", Schedule: "@every 1s", Missed: scheduler.RunAll, MaxCatchUp: 10_000, Attempts: 11,
		Run: scheduler.InTx(locks, func(ctx context.Context, tx *sqlx.Tx, run scheduler.Run) error {
			began := time.Now()
			wait.Sleep(ctx, 100*time.Millisecond) // so that faults strike before the write, and after it
			_, err := tx.ExecContext(ctx, "INSERT INTO ticks VALUES ($1, $2, $3)", run.Instant.Unix(), began, time.Now())
			wait.Sleep(ctx, 100*time.Millisecond)
			return err
		}),
	}}})
	if err := errors.Join(memberErr, err); err != nil {
		return err
	}
	app.Resource("db", w.db)
	app.Resource("publisher", publisher)
	app.Resource("idempotency", store)
	app.Add(w.outbox, jobs, member)
	go w.recordVitals(ctx)
	return fleet.Serve(app, func() bool { return app.Status().State == lifecycle.Running })
}

// handler notes each success, a duplicate's too, outside the store's transaction. Some leave a task with the executor.
func (w *worker) handler(once consumer.Handler) consumer.Handler {
	handle := func(ctx context.Context, m *consumer.Message) error {
		began := time.Now()
		wait.Sleep(ctx, rand.N(40*time.Millisecond))
		if err := once(ctx, m); err != nil {
			return err
		}
		place := strconv.Itoa(int(m.Partition)) + "@" + strconv.FormatInt(m.Offset, 10)
		followed := m.Offset%4 == 0
		if followed {
			_ = w.executor.Go(ctx, func(ctx context.Context) error { return w.followUp(ctx, place) }) // the checker notices a refusal
		}
		const note = "INSERT INTO successes VALUES ($1, $2, $3, $4, $5, $6)"
		if _, err := w.db.ExecContext(ctx, note, place, string(m.Key), w.Name, began, time.Now(), followed); err != nil {
			return ack.Postpone(time.Second, err)
		}
		return nil
	}
	if w.Flaw != commitsFirst {
		return handle
	}
	return func(_ context.Context, m *consumer.Message) error {
		m.Attempt++ // past the planned failure, so that only the stop can lose it
		time.AfterFunc(time.Second, func() { _ = handle(context.Background(), m) })
		return nil
	}
}

// followUp outlasts its handler, and needs the database, so a stop in the wrong order loses it.
func (w *worker) followUp(ctx context.Context, place string) error {
	for wait.Sleep(ctx, 100*time.Millisecond) {
		if _, err := w.db.ExecContext(ctx, "INSERT INTO follow_ups VALUES ($1, $2)", place, w.Name); err == nil {
			return nil
		}
	}
	return context.Cause(ctx)
}

// apply fails only after its writes, which must then roll back.
func (w *worker) apply(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
	e, err := parseEvent(m)
	if err != nil || e.poison() {
		return ack.DeadLetter(errors.Join(errors.New("poison"), err))
	}
	var writer sqlx.ExecerContext = tx
	if w.Flaw == keyOutsideTransaction {
		writer = w.db
	}
	if _, err := writer.ExecContext(ctx, "INSERT INTO effects (event) VALUES ($1)", e); err != nil {
		return err
	}
	if err := w.outbox.Enqueue(ctx, tx, e.message(w.Out, string(m.Key))); err != nil {
		return err
	}
	if e.failsOnce() && m.Attempt == 1 {
		return errors.New("a planned failure")
	}
	return nil
}

func (w *worker) recordVitals(ctx context.Context) {
	for wait.Sleep(ctx, 5*time.Second) {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		_, _ = w.db.ExecContext(ctx, "INSERT INTO vitals VALUES ($1, $2, $3, $4)", w.Name, time.Now(), memory.HeapAlloc, runtime.NumGoroutine()) // lost in an outage
	}
}

// forgetfulBroker only claims to commit once the stop has begun.
type forgetfulBroker struct {
	consumer.Broker
	app *lifecycle.App
}

type forgetfulSession struct {
	consumer.Session
	app *lifecycle.App
}

func (b forgetfulBroker) Connect(ctx context.Context, s consumer.Subscription) (consumer.Session, error) {
	session, err := b.Broker.Connect(ctx, s)
	return forgetfulSession{session, b.app}, err
}

func (s forgetfulSession) Commit(ctx context.Context, commits []consumer.Commit) []error {
	if s.app.Status().State == lifecycle.Stopping {
		return make([]error, len(commits))
	}
	return s.Session.Commit(ctx, commits)
}
