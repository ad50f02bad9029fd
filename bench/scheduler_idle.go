package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
	"github.com/lastcall/lastcall/scheduler"
)

const idleFor = 2 * time.Second

var (
	idleQueries         = metric{"queries", 0}
	idleCommands        = metric{"commands in them", 0}
	registrationQueries = metric{"queries to register, once", 0}
)

// countedOpenFunc is an openFunc whose connections report to the counter.
type countedOpenFunc func(context.Context, *env, *queryCounter) (lock.Store, io.Closer, error)

func idleCase() benchCase {
	c := benchCase{
		name: "scheduler/idle",
		about: fmt.Sprintf("What one replica asks of the store while it opens it, starts, idles for %v and stops, with jobs that are "+
			"registered and not due. The last column is the same for the first start ever, which records each new job.", idleFor),
		once:    true,
		metrics: []metric{idleQueries, idleCommands, registrationQueries},
	}
	add := func(store, settings string, open countedOpenFunc) {
		name := func(jobs int) string { return fmt.Sprintf("%s-%d", store, jobs) }
		for _, jobs := range []int{1000, 10} {
			c.contenders = append(c.contenders, contender{
				name:     name(jobs),
				settings: fmt.Sprintf("%d jobs, %s", jobs, settings),
				measure:  func(ctx context.Context, e *env) (sample, error) { return measureIdle(ctx, e, open, jobs) },
			})
		}
		c.targets = append(c.targets, target{
			figure: metric{"queries for 1,000 jobs ÷ for 10, on " + store, 2},
			value:  func(r results) float64 { return r.ratio(name(1000), name(10), idleQueries) },
			bound:  1,
			atMost: true,
		})
	}
	add("postgres", "counted by a pgx tracer.", openCountedPostgres)
	add("redis", "counted by a go-redis hook, handshakes included. A pipeline is one query of many commands.", openCountedRedis)
	return c
}

func measureIdle(ctx context.Context, e *env, open countedOpenFunc, jobs int) (sample, error) {
	config := scheduler.Config{Service: rand.Text(), Logger: warningsOnly}
	farOff := fmt.Sprintf("0 0 1 %d *", time.Now().AddDate(0, 6, 0).Month())
	for i := range jobs {
		config.Jobs = append(config.Jobs, scheduler.Job{
			Name: strconv.Itoa(i), Schedule: farOff,
			Run: func(context.Context, scheduler.Run) error { return nil },
		})
	}
	// live runs a replica from its start until it has written so many notes, and then for the idle time.
	live := func(counter *queryCounter, notes int, idle time.Duration) error {
		store, connections, err := open(ctx, e, counter)
		if err != nil {
			return err
		}
		defer connections.Close()
		watched := &watchedStore{Store: store}
		s, err := scheduler.New(watched, config)
		if err != nil {
			return err
		}
		running, stop := context.WithTimeoutCause(ctx, time.Minute+idle, errors.New("the jobs were not registered in time"))
		defer stop()
		result := make(chan error)
		go func() {
			err := s.Run(running)
			stop()
			result <- err
		}()
		for err == nil && (!watched.read.Load() || watched.written.Load() < int64(notes)) {
			err = sleep(running, 10*time.Millisecond)
		}
		if err == nil {
			err = sleep(running, idle)
		}
		stop()
		return errors.Join(<-result, err)
	}
	var first, restart queryCounter
	if err := live(&first, jobs, 0); err != nil {
		return nil, err
	}
	if err := live(&restart, 0, scaled(e, idleFor)); err != nil {
		return nil, err
	}
	return sample{
		idleQueries:         float64(restart.queries.Load()),
		idleCommands:        float64(restart.commands.Load()),
		registrationQueries: float64(first.queries.Load()),
	}, nil
}

// watchedStore tells how far a scheduler's start has come, without a query.
type watchedStore struct {
	lock.Store
	read    atomic.Bool
	written atomic.Int64
}

func (s *watchedStore) Notes(ctx context.Context, names ...string) ([]string, time.Time, error) {
	defer s.read.Store(true)
	return s.Store.Notes(ctx, names...)
}

func (s *watchedStore) SwapNote(ctx context.Context, name, holder, previous, next string) (string, error) {
	note, err := s.Store.SwapNote(ctx, name, holder, previous, next)
	if err == nil {
		s.written.Add(1)
	}
	return note, err
}

func openCountedPostgres(ctx context.Context, e *env, counter *queryCounter) (lock.Store, io.Closer, error) {
	server, err := postgresServer(ctx, e)
	if err != nil {
		return nil, nil, err
	}
	config, err := pgx.ParseConfig(server.DSN)
	if err != nil {
		return nil, nil, err
	}
	config.Tracer = counter
	return storeOn(ctx, sqlx.NewDb(stdlib.OpenDB(*config), server.Driver))
}

func openCountedRedis(ctx context.Context, e *env, counter *queryCounter) (lock.Store, io.Closer, error) {
	client, err := newRedisClient(ctx, e)
	if err != nil {
		return nil, nil, err
	}
	client.AddHook(counter)
	return redislock.New(client), client, nil
}

// queryCounter is a [pgx.QueryTracer] and a [redis.Hook].
type queryCounter struct{ queries, commands atomic.Int64 }

func (c *queryCounter) count(commands int) {
	c.queries.Add(1)
	c.commands.Add(int64(commands))
}

func (c *queryCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.count(1)
	return ctx
}

func (*queryCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func (*queryCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *queryCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		c.count(1)
		return next(ctx, command)
	}
}

func (c *queryCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		c.count(len(commands))
		return next(ctx, commands)
	}
}
