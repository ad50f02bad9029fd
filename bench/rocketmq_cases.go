package main

import (
	"context"
	"time"
)

func rocketMQCases() []benchCase {
	const shape = " 100-byte messages wait in 8 queues of one RocketMQ broker, under 10,000 sharding keys drawn at random. " + throughputMethod
	b := &backlog{}
	fillOnce := func(ctx context.Context, e *env) error {
		if b.size > 0 {
			return nil
		}
		// About 150 MB, which stays in the page cache. A broker gives cold messages in smaller pulls.
		return b.fillRocketMQ(ctx, e, scaled(e, 600_000))
	}
	throughput := func(concurrency int, latency time.Duration, modes ...pushMode) []contender {
		return rocketMQContenders(concurrency, 1, modes, func(ctx context.Context, e *env, consume consumeFunc, ordered bool) (sample, error) {
			t := newTrial(b)
			t.anyOrder = !ordered
			return measureThroughput(ctx, e, t, consume, latency)
		})
	}
	return []benchCase{{
		name:       "rocketmq/no-op",
		caption:    "RocketMQ, no-op handler: messages a second",
		about:      "A handler that only counts." + shape,
		setUp:      fillOnce,
		contenders: throughput(256, 0, concurrentPush, batchedConcurrentPush, orderlyPush, batchedOrderlyPush),
		metrics:    []metric{messageRate, allocations, measuredFor},
		targets: []target{
			fasterThan(concurrentPush.name, 1.2), fasterThan(batchedConcurrentPush.name, 1.2),
			fasterThan(orderlyPush.name, 1.2), fasterThan(batchedOrderlyPush.name, 1.2),
		},
	}, {
		name:       "rocketmq/10ms",
		about:      "A handler that sleeps for 10ms." + shape,
		setUp:      fillOnce,
		contenders: throughput(1000, 10*time.Millisecond, concurrentPush, batchedConcurrentPush, orderlyPush),
		metrics:    []metric{messageRate, measuredFor},
		targets:    []target{fasterThan(concurrentPush.name, 1.1), fasterThan(orderlyPush.name, 100)},
	}, {
		name:  "rocketmq/restart",
		about: restartMethod + " The orderly mode leaves a queue that moves locked for the broker's lease, a minute.",
		once:  true,
		contenders: rocketMQContenders(64, restartMembers, []pushMode{concurrentPush, orderlyPush},
			func(ctx context.Context, e *env, consume consumeFunc, _ bool) (sample, error) {
				t, err := newRocketMQTopic(ctx, e)
				if err != nil {
					return nil, err
				}
				defer func() { _ = t.producer.Shutdown() }() // It returns no error.
				return measureRestart(ctx, e, liveTopic{t.server.Addr, t.name, func(ctx context.Context, queue int, number uint32) error {
					return t.send(ctx, queue, 1, func(uint32) uint32 { return number })
				}}, consume)
			}),
		metrics: []metric{p99Delay, worstDelay, repeatsPerRestart, stillWaiting},
		targets: []target{ownCeiling(p99Delay, 500), ownCeiling(repeatsPerRestart, 0), ownCeiling(stillWaiting, 0)},
	}}
}
