//go:build unix

package main

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
)

// contender is a component that takes the lock again and again, often for long enough to renew it.
type contender struct {
	locker *lock.Locker
	writer writer

	started atomic.Bool
	cancel  context.CancelFunc
	loop    sync.WaitGroup
}

func (*contender) Name() string { return "contender" }

func (c *contender) Start(context.Context, func(error)) error {
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.loop.Go(func() {
		for wait.Sleep(ctx, 50*time.Millisecond) {
			err := c.locker.Do(ctx, record.Lock, func(_ context.Context, lease *lock.Lease) error {
				return c.writer.fencedWrite(lease, 0, rand.N(record.TTL/2))
			})
			if err != nil && ctx.Err() == nil {
				slog.Warn("a turn with the lock failed", "error", err)
			}
		}
	})
	c.started.Store(true)
	return nil
}

func (c *contender) Stop(lifecycle.Budget) (lifecycle.Summary, error) {
	c.cancel()
	c.loop.Wait()
	return lifecycle.Summary{Committed: true}, nil
}
