package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/jonboulle/clockwork"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
	"github.com/lastcall/lastcall/scheduler"
)

const (
	maxSkew = 5 * time.Second
	// The period divides no difference between the clocks, so two different ticks never compete for the lock.
	skewSchedule, skewPeriod = "*/3 * * * * *", 3 * time.Second
	skewTicks                = 5
	skewJobLength            = 10 * time.Millisecond
)

var (
	doubledTicks = metric{"ticks doubled", 0}
	missedTicks  = metric{"ticks missed", 0}
	countedTicks = metric{"ticks", 0}
	countedRuns  = metric{"runs", 0}
)

// replicaFunc calls job with each scheduled instant that it runs, until ctx ends.
type replicaFunc func(ctx context.Context, client *redis.Client, name string, skew time.Duration, job func(instant time.Time)) error

func skewCase() benchCase {
	return benchCase{
		name: "scheduler/skew",
		about: fmt.Sprintf("Three replicas in one process, with clocks off by −%v, 0 and +%[1]v, share Redis and a job of %v on `%s`. "+
			"A tick is doubled if its scheduled instant ran more than once. Each counted tick falls due on two replicas or on all three.",
			maxSkew, skewJobLength, skewSchedule),
		once: true,
		contenders: []contender{{
			name: "lastcall",
			settings: "the defaults. It schedules by the store's clock, so a replica's own skew would not reach it. Instead a wrapper " +
				"shifts the time that the store reports to each replica, which is harsher: they disagree about the time, as gocron's do.",
			measure: measureSkew(lastcallReplica),
		}, {
			name: "gocron",
			settings: moduleVersion("github.com/go-co-op/gocron/v2") + ", WithClock shifted, and WithDistributedLocker on a small adapter: " +
				"one try of a redsync mutex with its defaults, released after the run. gocron documents that it leaves skew to the locker; " +
				"one that kept its lock for longer than the skew would protect jobs whose period is longer still.",
			measure: measureSkew(gocronReplica),
		}},
		metrics: []metric{doubledTicks, missedTicks, countedTicks, countedRuns},
		targets: []target{{
			figure: metric{"lastcall's " + doubledTicks.name, 0},
			value:  func(r results) float64 { return r.median("lastcall", doubledTicks) },
			atMost: true,
		}},
	}
}

func measureSkew(replica replicaFunc) func(context.Context, *env) (sample, error) {
	return func(ctx context.Context, e *env) (sample, error) {
		clients := map[time.Duration]*redis.Client{}
		for _, skew := range []time.Duration{-maxSkew, 0, maxSkew} {
			client, err := newRedisClient(ctx, e)
			if err != nil {
				return nil, err
			}
			defer client.Close()
			clients[skew] = client
		}
		var mu sync.Mutex
		runs := map[int64]int{}
		job := func(instant time.Time) {
			time.Sleep(skewJobLength)
			mu.Lock()
			defer mu.Unlock()
			runs[instant.Unix()]++
		}

		// The first counted tick is in the future of every replica once it has started.
		const margin = 500 * time.Millisecond
		ticks, name := scaled(e, skewTicks), rand.Text()
		first := time.Now().Add(maxSkew + margin).Truncate(skewPeriod).Add(skewPeriod)
		last := first.Add(time.Duration(ticks-1) * skewPeriod)
		running, stop := context.WithDeadline(ctx, last.Add(margin))
		defer stop()
		group, running := errgroup.WithContext(running)
		for skew, client := range clients {
			group.Go(func() error { return replica(running, client, name, skew, job) })
		}
		if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
			return nil, err
		}

		s := sample{countedTicks: float64(ticks)}
		for tick := first; !tick.After(last); tick = tick.Add(skewPeriod) {
			n := runs[tick.Unix()]
			s[countedRuns] += float64(n)
			if n == 0 {
				s[missedTicks]++
			} else if n > 1 {
				s[doubledTicks]++
			}
		}
		if s[countedRuns] == 0 {
			return nil, errors.New("no tick ran")
		}
		return s, nil
	}
}

func lastcallReplica(ctx context.Context, client *redis.Client, name string, skew time.Duration, job func(time.Time)) error {
	s, err := scheduler.New(skewedStore{redislock.New(client), skew}, scheduler.Config{
		Service: name,
		Logger:  warningsOnly,
		Jobs: []scheduler.Job{{Name: "tick", Schedule: skewSchedule, Run: func(_ context.Context, run scheduler.Run) error {
			job(run.Instant)
			return nil
		}}},
	})
	if err != nil {
		return err
	}
	return s.Run(ctx)
}

// skewedStore shifts every time that it reports. Leases still expire by the server's clock, as redsync's do.
type skewedStore struct {
	lock.Store
	skew time.Duration
}

func (s skewedStore) Acquire(ctx context.Context, name, holder string, ttl time.Duration) (lock.Grant, error) {
	grant, err := s.Store.Acquire(ctx, name, holder, ttl)
	grant.Time = grant.Time.Add(s.skew)
	return grant, err
}

func (s skewedStore) Notes(ctx context.Context, names ...string) ([]string, time.Time, error) {
	notes, now, err := s.Store.Notes(ctx, names...)
	return notes, now.Add(s.skew), err
}

func gocronReplica(ctx context.Context, client *redis.Client, name string, skew time.Duration, job func(time.Time)) error {
	clock := skewedClock{clockwork.NewRealClock(), skew}
	s, err := gocron.NewScheduler(gocron.WithClock(clock), gocron.WithLocation(time.UTC),
		gocron.WithDistributedLocker(redsyncLocker{redsync.New(goredis.NewPool(client))}))
	if err != nil {
		return err
	}
	// gocron does not pass the instant. With one try at the lock, a run starts within moments of it.
	task := gocron.NewTask(func() { job(clock.Now().Round(skewPeriod)) })
	if _, err = s.NewJob(gocron.CronJob(skewSchedule, true), task, gocron.WithName(name)); err == nil {
		s.Start()
		<-ctx.Done()
	}
	return errors.Join(err, s.Shutdown())
}

type skewedClock struct {
	clockwork.Clock
	skew time.Duration
}

func (c skewedClock) Now() time.Time                  { return c.Clock.Now().Add(c.skew) }
func (c skewedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c skewedClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// redsyncLocker tries once, since a replica that waited would run the tick again after its holder.
type redsyncLocker struct{ mutexes *redsync.Redsync }

func (l redsyncLocker) Lock(ctx context.Context, key string) (gocron.Lock, error) {
	mutex := l.mutexes.NewMutex(key)
	if err := mutex.TryLockContext(ctx); err != nil {
		return nil, err
	}
	return redsyncLock{mutex}, nil
}

type redsyncLock struct{ mutex *redsync.Mutex }

func (l redsyncLock) Unlock(ctx context.Context) error {
	_, err := l.mutex.UnlockContext(ctx)
	return err
}
