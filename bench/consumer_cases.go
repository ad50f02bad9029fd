package main

import (
	"context"
	"fmt"
	"time"
)

func consumerCases() []benchCase {
	return []benchCase{noOpCase(), slowHandlerCase(), wideConcurrencyCase(), stuckKeyCase(), restartCase(), stopCase(), lightCase(), memoryCase()}
}

func noOpCase() benchCase {
	const concurrency = 256
	b := &backlog{topic: "no-op"}
	return benchCase{
		name:    "consumer/no-op",
		caption: "No-op handler: messages a second",
		about:   "A handler that only counts. " + backlogShape + " " + throughputMethod,
		// Enough for 1.5 s at 3.6 million a second.
		setUp: func(ctx context.Context, e *env) error { return b.fill(ctx, e, scaled(e, 6_000_000)) },
		contenders: consumerContenders(concurrency, func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
			return measureThroughput(ctx, e, newTrial(b), consume, 0)
		}),
		metrics: []metric{messageRate, allocations, measuredFor},
		targets: []target{fasterThan("sarama", 0.6), fasterThan("watermill", 7), excessCeiling("sarama", allocations, 1)},
	}
}

func slowHandlerCase() benchCase {
	const concurrency, latency = 1000, 10 * time.Millisecond
	ideal := concurrency / latency.Seconds()
	b := &backlog{topic: "10ms"}
	return benchCase{
		name:    "consumer/10ms",
		caption: "10 ms handler, concurrency 1,000: messages a second",
		about:   fmt.Sprintf("A handler that sleeps for %v. %s %s", latency, backlogShape, throughputMethod),
		setUp:   func(ctx context.Context, e *env) error { return b.fill(ctx, e, scaled(e, 400_000)) },
		contenders: consumerContenders(concurrency, func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
			return measureThroughput(ctx, e, newTrial(b), consume, latency)
		}),
		metrics: []metric{messageRate, measuredFor},
		targets: []target{{
			figure: metric{"lastcall's rate, in % of concurrency ÷ latency (" + messageRate.format(ideal) + "/s),", 1},
			value:  func(r results) float64 { return 100 * r.median("lastcall", messageRate) / ideal },
			bound:  90,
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
		targets: []target{ownCeiling(stopOverhead, 300)},
	}
}

func wideConcurrencyCase() benchCase {
	const concurrency, latency = 5000, 10 * time.Millisecond
	b := &backlog{topic: "10ms-wide", layout: layout{keys: 100_000}}
	contenders := func(latency time.Duration) []contender {
		return consumerContenders(concurrency, func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
			return measureThroughput(ctx, e, newTrial(b), consume, latency)
		})
	}
	limit := contenders(0)[1]
	limit.name = "sarama-no-op"
	return benchCase{
		name:       "consumer/10ms-5000",
		about:      "As consumer/10ms, under 100,000 keys. The bare loop has a handler that only counts, to show the client's limit.",
		setUp:      func(ctx context.Context, e *env) error { return b.fill(ctx, e, scaled(e, 3_000_000)) },
		contenders: []contender{contenders(latency)[0], limit},
		metrics:    []metric{messageRate, measuredFor},
		targets: []target{{
			figure: metric{"lastcall ÷ the lower of 350,000/s and 0.18 × the bare loop", 2},
			value: func(r results) float64 {
				return r.median("lastcall", messageRate) / min(0.7*concurrency/latency.Seconds(), 0.18*r.median(limit.name, messageRate))
			},
			bound: 1,
		}},
	}
}

func restartCase() benchCase {
	measure := func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
		topic, err := liveKafkaTopic(ctx, e)
		if err != nil {
			return nil, err
		}
		return measureRestart(ctx, e, topic, consume)
	}
	return benchCase{
		name:    "consumer/restart",
		caption: "Rolling restart: p99 delay in ms (lower is better)",
		about:   restartMethod + " lastcall has a heartbeat every 100 ms, and the untuned peers sarama's 3 s.",
		contenders: append(consumerContenders(64, measure), contender{"sarama-tuned", handoverSettings, func(ctx context.Context, e *env) (sample, error) {
			return measure(ctx, e, consumeSarama(handoverConfig))
		}}),
		metrics: []metric{p99Delay, worstDelay, repeatsPerRestart, stillWaiting},
		targets: []target{ratioCeiling("watermill", p99Delay, 0.2), ratioCeiling("sarama", p99Delay, 0.2), ratioCeiling("sarama-tuned", p99Delay, 1.25)},
	}
}
