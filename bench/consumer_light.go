package main

import (
	"context"
	"crypto/rand"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

var idleLoad = metric{"% of a core when idle", 2}

func lightCase() benchCase {
	return benchCase{
		name:       "consumer/light",
		about:      "200 messages a second for 2 s, timed from the send to the handler, and then 2 s of none.",
		contenders: consumerContenders(64, measureLight),
		metrics:    []metric{medianDelay, p99Delay, idleLoad},
		targets:    []target{excessCeiling("sarama", medianDelay, 1), ownCeiling(idleLoad, 2)},
	}
}

func measureLight(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
	const phase = 2 * time.Second
	topic, err := liveKafkaTopic(ctx, e)
	if err != nil {
		return nil, err
	}
	var seen deliveries
	running, stop := context.WithCancel(ctx)
	defer stop()
	var member errgroup.Group
	member.Go(func() error {
		return consume(running, subscription{addr: topic.addr, topic: topic.name, group: "bench-" + rand.Text(), handle: func(value []byte) error {
			_, number := decodeValue(value)
			seen.arrive(number)
			return nil
		}})
	})
	for _, length := range []time.Duration{phase / 10, phase} { // the first lets the member join
		seen.begin()
		sending, cancel := context.WithTimeout(ctx, length)
		err = errors.Join(err, sendSteadily(sending, topic, &seen))
		cancel()
		if !seen.catchUp(ctx, 0, trialSlack) {
			err = errors.Join(err, errors.New("messages were left waiting"))
		}
	}
	result, before := seen.summarize(1), processorTime()
	err = errors.Join(err, sleep(ctx, phase))
	result[idleLoad] = 100 * (processorTime() - before).Seconds() / phase.Seconds()
	stop()
	return result, errors.Join(err, member.Wait())
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
