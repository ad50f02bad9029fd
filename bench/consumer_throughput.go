package main

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"
)

const (
	throughputWindow = 2 * time.Second
	// shortestWindow lets a batch commit, however small -scale is.
	shortestWindow   = 400 * time.Millisecond
	throughputMethod = "Measured from the first message, for 2 s or until 90% of the backlog is handled."
)

var (
	messageRate = metric{"messages/s", 0}
	// allocations are the whole process's, so they include the broker client's.
	allocations = metric{"allocations/message", 2}
	measuredFor = metric{"seconds measured", 2}
)

// measureThroughput leaves out joining the group, and the backlog's tail, in
// which some partitions have run dry.
func measureThroughput(ctx context.Context, e *env, t *trial, consume consumeFunc, latency time.Duration) (sample, error) {
	first := make(chan struct{})
	var once sync.Once
	t.start(ctx, consume, func(value []byte) error {
		once.Do(func() { close(first) })
		if latency > 0 {
			time.Sleep(latency)
		}
		t.record(value)
		return nil
	})
	if err := t.await(first, "the first message"); err != nil {
		return nil, errors.Join(err, t.finish(ctx))
	}

	from := takeReading(t)
	deadline := from.at.Add(max(scaled(e, throughputWindow), shortestWindow))
	for ctx.Err() == nil && time.Now().Before(deadline) && t.total() < t.backlog.size*9/10 {
		time.Sleep(10 * time.Millisecond)
	}
	to := takeReading(t)
	if err := t.finish(ctx); err != nil {
		return nil, err
	}

	handled, seconds := float64(to.handled-from.handled), to.at.Sub(from.at).Seconds()
	if handled == 0 {
		return nil, errors.New("no message was handled during the measurement; is -scale too small?")
	}
	return sample{
		messageRate: handled / seconds,
		allocations: float64(to.mallocs-from.mallocs) / handled,
		measuredFor: seconds,
	}, nil
}

type reading struct {
	at      time.Time
	handled int
	mallocs uint64
}

func takeReading(t *trial) reading {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return reading{at: time.Now(), handled: t.total(), mallocs: memory.Mallocs}
}
