package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	concurrency = 256
	// One message in failEvery fails its first attempt. It is odd, so that the
	// failures fall on every place in a burst.
	failEvery = 49
)

// The names by which the demo's worker knows its group and topic.
const demoGroup, demoTopic = "demo", "numbers"

// workerSettings is what a rig tells the demo's worker, as JSON.
type workerSettings struct {
	// Patience is the session timeout or the lock lease, or zero for the default.
	Patience     time.Duration
	ExtraLatency time.Duration
	Effects      bool
}

// adapter has no address: the drill gives it one.
func (s workerSettings) adapter(system string) consumer.Broker {
	if system == drill.RocketMQ {
		return rocketmq.Broker{LockLease: s.Patience}
	}
	return kafka.Broker{Configure: func(c *sarama.Config) {
		c.Consumer.Group.Session.Timeout = cmp.Or(s.Patience, c.Consumer.Group.Session.Timeout)
	}}
}

// Work is the body of the demo's worker. settings is the argument that its [Rig] added.
func Work(settings string) error {
	plan := drill.Current()
	if plan == nil {
		return errors.New("only the demo can run its worker")
	}
	var s workerSettings
	if err := json.Unmarshal([]byte(settings), &s); err != nil {
		return fmt.Errorf("worker settings: %w", err)
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	app := lifecycle.New(lifecycle.Config{Logger: logger})
	effect, err := useDatabase(app, s, plan.Name, logger)
	if err != nil {
		return err
	}
	messages, err := consumer.New(s.adapter(plan.System), consumer.Config{
		Group:  demoGroup,
		Logger: logger,
		Topics: []consumer.Topic{{
			Name:        demoTopic,
			Handler:     handler(s, effect),
			Concurrency: concurrency,
			Retry:       consumer.Retry{Backoff: 200 * time.Millisecond},
		}},
	})
	if err != nil {
		return err
	}
	app.Add(messages) // last, so that a worker with partitions has started everything
	return app.Run(context.Background())
}

// useDatabase adds the job, if there is a database. It returns the messages' effect, or nil if they have none.
func useDatabase(app *lifecycle.App, s workerSettings, rigName string, logger *slog.Logger) (consumer.Handler, error) {
	dsn := os.Getenv(dsnVariable)
	if dsn == "" {
		return nil, nil
	}
	db, err := connect(dsn)
	if err != nil {
		return nil, err
	}
	app.Resource("db", db)
	jobs, err := newScheduler(context.Background(), db, rigName, logger)
	if err != nil {
		return nil, err
	}
	app.Add(jobs)
	if !s.Effects {
		return nil, nil
	}
	return newEffect(context.Background(), app, db, tablePrefix(rigName), logger)
}

// handler takes its time, and sometimes fails.
func handler(s workerSettings, effect consumer.Handler) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		id, err := strconv.Atoi(string(m.Value))
		if err != nil {
			return err
		}
		if !wait.Sleep(ctx, latency()+s.ExtraLatency) {
			return context.Cause(ctx)
		}
		if id%failEvery == 0 && m.Attempt == 1 {
			return errors.New("a planned failure")
		}
		if effect != nil {
			return effect(ctx, m)
		}
		return nil
	}
}

// latency is mostly short, with a long tail.
func latency() time.Duration {
	switch percentile := rand.N(100); {
	case percentile < 70:
		return rand.N(10 * time.Millisecond)
	case percentile < 95:
		return rand.N(100 * time.Millisecond)
	default:
		return rand.N(500 * time.Millisecond)
	}
}
