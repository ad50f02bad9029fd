package main

import (
	"context"
	"fmt"
	"time"
)

func consumerCases() []benchCase {
	return []benchCase{noOpCase(), slowHandlerCase(), stopCase()}
}

func noOpCase() benchCase {
	const concurrency = 256
	b := &backlog{topic: "no-op"}
	return benchCase{
		name:  "consumer/no-op",
		about: "A handler that only counts. " + backlogShape + " " + throughputMethod,
		// Enough for 1.5 s at 3.6 million a second.
		setUp: func(ctx context.Context, e *env) error { return b.fill(ctx, e, scaled(e, 6_000_000)) },
		contenders: consumerContenders(concurrency, func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
			return measureThroughput(ctx, e, newTrial(b), consume, 0)
		}),
		metrics: []metric{messageRate, allocations, measuredFor},
		targets: []target{{
			figure: metric{"lastcall ÷ watermill", 2},
			value:  func(r results) float64 { return r.ratio("lastcall", "watermill", messageRate) },
			bound:  4,
		}},
	}
}

func slowHandlerCase() benchCase {
	const concurrency, latency = 1000, 10 * time.Millisecond
	ideal := concurrency / latency.Seconds()
	b := &backlog{topic: "10ms"}
	return benchCase{
		name:  "consumer/10ms",
		about: fmt.Sprintf("A handler that sleeps for %v. %s %s", latency, backlogShape, throughputMethod),
		setUp: func(ctx context.Context, e *env) error { return b.fill(ctx, e, scaled(e, 400_000)) },
		contenders: consumerContenders(concurrency, func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
			return measureThroughput(ctx, e, newTrial(b), consume, latency)
		}),
		metrics: []metric{messageRate, measuredFor},
		targets: []target{{
			figure: metric{"lastcall's rate, in % of concurrency ÷ latency (" + messageRate.format(ideal) + "/s),", 1},
			value:  func(r results) float64 { return 100 * r.median("lastcall", messageRate) / ideal },
			bound:  85,
		}},
	}
}

func stopCase() benchCase {
	const concurrency = 256
	b := &backlog{topic: "stop"}
	return benchCase{
		name:  "consumer/stop",
		about: backlogShape + " " + stopMethod,
		// Not scaled, as the target is stated for 100,000 messages still waiting at the stop.
		setUp: func(ctx context.Context, e *env) error { return b.fill(ctx, e, 110_000) },
		contenders: consumerContenders(concurrency, func(ctx context.Context, _ *env, consume consumeFunc) (sample, error) {
			return measureStop(ctx, b, consume)
		}),
		metrics: []metric{stopOverhead, leftAtStop},
		targets: []target{{
			figure: metric{"lastcall's " + stopOverhead.name, 1},
			value:  func(r results) float64 { return r.median("lastcall", stopOverhead) },
			bound:  500,
			atMost: true,
		}},
	}
}
