package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
)

func lockCases() []benchCase {
	return []benchCase{handoverCase(), uncontendedCase()}
}

const (
	handoverNames    = 10
	handoversPerName = 20
	// A hold is long enough for the waiter to be refused, and varies by more than its polling interval.
	shortestHold, holdSpread = 10 * time.Millisecond, 80 * time.Millisecond
)

var (
	handoverP99    = metric{"p99 ms", 1}
	handoverMedian = metric{"p50 ms", 1}
	handoverCount  = metric{"handovers", 0}
	pairRate       = metric{"acquire and release/s", 0}
)

func handoverCase() benchCase {
	c := benchCase{
		name: "lock/handover",
		about: fmt.Sprintf("The time from the call of Release until a waiter in Wait, on another connection pool, has the lease. "+
			"%d names change hands side by side, each with one waiter, and each release comes at a random time, "+
			"%v to %v after the wait began. The locker has its defaults.", handoverNames, shortestHold, shortestHold+holdSpread),
		metrics: []metric{handoverP99, handoverMedian, handoverCount},
	}
	add := func(name, settings string, open openFunc) {
		c.contenders = append(c.contenders, contender{name, settings, func(ctx context.Context, e *env) (sample, error) {
			return measureHandover(ctx, e, open)
		}})
		c.targets = append(c.targets, target{
			figure: metric{"p99 ms on " + name, 1},
			value:  func(r results) float64 { return r.median(name, handoverP99) },
			bound:  100,
			atMost: true,
		})
	}
	add("redis", redisSettings, openRedis)
	add("postgres", "pgx, "+sqlSettings, openSQL(postgresServer))
	add("mariadb", "go-sql-driver/mysql, "+sqlSettings, openSQL(mariaDBServer))
	return c
}

func measureHandover(ctx context.Context, e *env, open openFunc) (sample, error) {
	var lockers [2]*lock.Locker
	for i := range lockers {
		store, connections, err := open(ctx, e)
		if err != nil {
			return nil, err
		}
		defer connections.Close()
		if lockers[i], err = lock.New(store, lock.Config{}); err != nil {
			return nil, err
		}
	}
	each := scaled(e, handoversPerName)
	ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Duration(each)*time.Second)
	defer cancel()
	delays := make([]time.Duration, handoverNames*each)
	group, ctx := errgroup.WithContext(ctx)
	for share := range slices.Chunk(delays, each) {
		group.Go(func() error { return passBackAndForth(ctx, lockers, share) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(delays)
	percentile := func(p int) float64 { // by nearest rank
		return 1000 * delays[int(math.Ceil(float64(p*len(delays))/100))-1].Seconds()
	}
	return sample{handoverP99: percentile(99), handoverMedian: percentile(50), handoverCount: float64(len(delays))}, nil
}

// passBackAndForth hands one name between the lockers, once for each delay that it fills in.
func passBackAndForth(ctx context.Context, lockers [2]*lock.Locker, delays []time.Duration) error {
	name := rand.Text()
	lease, err := lockers[1].Try(ctx, name)
	if err != nil {
		return err
	}
	for i := range delays {
		former, released := lease, make(chan error)
		var began time.Time
		time.AfterFunc(shortestHold+mathrand.N(holdSpread), func() {
			began = time.Now()
			released <- former.Release()
		})
		lease, err = lockers[i%2].Wait(ctx, name)
		acquired, releaseErr := time.Now(), <-released
		if err != nil {
			return errors.Join(err, releaseErr)
		}
		if delays[i] = acquired.Sub(began); delays[i] < 0 || lease.Token() <= former.Token() {
			err = errors.New("the waiter got the lease before its release, or without a higher token")
		}
		if err := errors.Join(err, releaseErr); err != nil {
			return errors.Join(err, lease.Release())
		}
	}
	return lease.Release()
}

// pairFunc acquires a name and releases it.
type pairFunc func(ctx context.Context, name string) error

func uncontendedCase() benchCase {
	return benchCase{
		name:  "lock/uncontended",
		about: "One goroutine acquires and releases one name on Redis for a second. The client is go-redis with ContextTimeoutEnabled, as the manual advises; the server has no persistence.",
		contenders: []contender{{
			name:     "lastcall",
			settings: "Try and Release, with the defaults. Each lease has a fencing token and renews itself.",
			measure:  measurePairs(lastcallPair, true),
		}, {
			name: "redsync",
			settings: moduleVersion("github.com/go-redsync/redsync/v4") +
				", TryLockContext and UnlockContext on a new Mutex, with the defaults and one server. No token and no renewal.",
			measure: measurePairs(redsyncPair, true),
		}, {
			name:     "lastcall-default-client",
			settings: "Without ContextTimeoutEnabled, so each call runs in a goroutine that can be left behind.",
			measure:  measurePairs(lastcallPair, false),
		}, {
			name:     "redsync-default-client",
			settings: "Without ContextTimeoutEnabled.",
			measure:  measurePairs(redsyncPair, false),
		}},
		metrics: []metric{pairRate},
		targets: []target{{
			figure: metric{"lastcall ÷ redsync", 2},
			value:  func(r results) float64 { return r.ratio("lastcall", "redsync", pairRate) },
			bound:  0.9,
		}},
	}
}

func lastcallPair(client *redis.Client) (pairFunc, error) {
	locker, err := lock.New(redislock.New(client), lock.Config{})
	return func(ctx context.Context, name string) error {
		lease, err := locker.Try(ctx, name)
		if err != nil {
			return err
		}
		return lease.Release()
	}, err
}

func redsyncPair(client *redis.Client) (pairFunc, error) {
	locker := redsync.New(goredis.NewPool(client))
	return func(ctx context.Context, name string) error {
		mutex := locker.NewMutex(name)
		if err := mutex.TryLockContext(ctx); err != nil {
			return err
		}
		_, err := mutex.UnlockContext(ctx)
		return err
	}, nil
}

// measurePairs reuses one name, so a release that did nothing fails the next acquisition.
func measurePairs(prepare func(*redis.Client) (pairFunc, error), contextTimeouts bool) func(context.Context, *env) (sample, error) {
	return func(ctx context.Context, e *env) (sample, error) {
		server, err := redisServer(ctx, e)
		if err != nil {
			return nil, err
		}
		client := redis.NewClient(&redis.Options{Addr: server.Addr, ContextTimeoutEnabled: contextTimeouts})
		defer client.Close()
		pair, err := prepare(client)
		if err != nil {
			return nil, err
		}
		name := rand.Text()
		if err := pair(ctx, name); err != nil { // connects, and loads the scripts
			return nil, err
		}
		pairs, began := 0, time.Now()
		for length := scaled(e, time.Second); time.Since(began) < length; pairs++ {
			if err := pair(ctx, name); err != nil {
				return nil, err
			}
		}
		return sample{pairRate: float64(pairs) / time.Since(began).Seconds()}, nil
	}
}
