package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	concurrency = 256
	// One message in failEvery fails its first attempt. It is odd, so that the
	// failures fall on every place in a burst.
	failEvery = 49
)

// workerSettings is what a rig tells a worker, as JSON.
type workerSettings struct {
	Name, Topic, Group string
	Broker             endpoint
	ExtraLatency       time.Duration
	Effects            bool
}

// Work is the body of a worker process. settings is the argument that its [Rig] added.
func Work(settings string) error {
	var s workerSettings
	if err := json.Unmarshal([]byte(settings), &s); err != nil {
		return fmt.Errorf("worker settings: %w", err)
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	app := lifecycle.New(lifecycle.Config{Logger: logger})
	effect, err := useDatabase(app, s, logger)
	if err != nil {
		return err
	}
	messages, err := consumer.New(s.Broker.adapter(), consumer.Config{
		Group:  s.Group,
		Logger: logger,
		Topics: []consumer.Topic{{
			Name:        s.Topic,
			Handler:     handler(s, effect),
			Concurrency: concurrency,
			Retry:       consumer.Retry{Backoff: 200 * time.Millisecond},
		}},
	})
	if err != nil {
		return err
	}
	app.Add(messages) // last, so that a worker with partitions has started everything
	// A negative partition is a retry queue, which has none of the load.
	loaded := func(p consumer.PartitionStatus) bool { return p.Partition >= 0 }
	return fleet.Serve(app, func() bool { return slices.ContainsFunc(messages.Status(), loaded) })
}

// useDatabase adds the job, if there is a database. It returns the messages' effect, or nil if they have none.
func useDatabase(app *lifecycle.App, s workerSettings, logger *slog.Logger) (consumer.Handler, error) {
	dsn := os.Getenv(dsnVariable)
	if dsn == "" {
		return nil, nil
	}
	db, err := connect(dsn)
	if err != nil {
		return nil, err
	}
	app.Resource("db", db)
	jobs, err := newScheduler(context.Background(), db, tablePrefix(s.Topic), logger)
	if err != nil {
		return nil, err
	}
	app.Add(jobs)
	if !s.Effects {
		return nil, nil
	}
	return newEffect(context.Background(), app, db, tablePrefix(s.Topic), logger)
}

// handler takes its time, sometimes fails, and records each success.
func handler(s workerSettings, effect consumer.Handler) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		id, err := strconv.Atoi(string(m.Value))
		if err != nil {
			return err
		}
		if err := sleep(ctx, latency()+s.ExtraLatency); err != nil {
			return err
		}
		if id%failEvery == 0 && m.Attempt == 1 {
			return errors.New("a planned failure")
		}
		if effect != nil {
			if err := effect(ctx, m); err != nil {
				return err
			}
		}
		return fleet.Append(Handled{
			ID: id, Key: string(m.Key), Partition: m.Partition, Offset: m.Offset,
			Attempt: m.Attempt, Worker: s.Name, At: time.Now(),
		}.line())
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
