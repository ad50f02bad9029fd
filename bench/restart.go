package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"
)

const (
	restartMembers = 3
	sendEvery      = 5 * time.Millisecond
	restartHandler = 20 * time.Millisecond
	restartGap     = 500 * time.Millisecond
	restartPause   = 2 * time.Second
	longestCatchUp = 15 * time.Second

	restartMethod = "Three members in one process share 8 partitions, at 200 messages a second with a 20 ms handler. " +
		"Once the group has settled, each in turn is stopped and replaced 0.5 s later, and 2 s pass before the next. " +
		"A delay runs from the send to the first handler's start. The wait for stragglers ends 15 s after the last send: " +
		"**where messages are still waiting, the row's figures are lower bounds**."
)

// liveTopic is an empty topic of 8 partitions, on either broker.
type liveTopic struct {
	addr, name string
	// send appends one message, whose place is the given number.
	send func(ctx context.Context, partition int, number uint32) error
}

func liveKafkaTopic(ctx context.Context, e *env) (liveTopic, error) {
	b := &backlog{topic: "live-" + rand.Text()[:6]}
	err := b.fill(ctx, e, 0)
	return liveTopic{b.addr, b.topic, func(_ context.Context, p int, number uint32) error {
		return b.produce(map[int32][]*sarama.Record{int32(p): {b.record(b.nextKey[p](), number)}})
	}}, err
}

// measureRestart replaces each member of a fresh group once, under load.
func measureRestart(ctx context.Context, e *env, topic liveTopic, consume consumeFunc) (_ sample, err error) {
	var seen deliveries
	s := subscription{addr: topic.addr, topic: topic.name, group: "bench-" + rand.Text(), handle: func(value []byte) error {
		_, number := decodeValue(value)
		seen.arrive(number)
		time.Sleep(restartHandler)
		return nil
	}}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tasks, ctx := errgroup.WithContext(ctx)
	// launch returns a function that stops the task and waits for it.
	launch := func(task func(context.Context) error) func() {
		ctx, stop := context.WithCancel(ctx)
		stopped := make(chan struct{})
		tasks.Go(func() error {
			defer close(stopped)
			return task(ctx)
		})
		return func() { stop(); <-stopped }
	}
	member := func(ctx context.Context) error { return consume(ctx, s) }

	var stops [restartMembers]func()
	for i := range stops {
		stops[i] = launch(member)
	}
	stopLoad := launch(func(ctx context.Context) error { return sendSteadily(ctx, topic, &seen) })
	// An interruption or a task's failure cuts every wait short, and is reported at the end.
	_ = sleep(ctx, restartPause)
	if !seen.catchUp(ctx, 5*restartHandler, trialSlack) {
		err = fmt.Errorf("the group did not settle within %v", trialSlack)
		cancel()
	}
	_ = sleep(ctx, time.Second)
	seen.begin()
	for i := 0; i < len(stops) && ctx.Err() == nil; i++ {
		stops[i]()
		_ = sleep(ctx, restartGap)
		stops[i] = launch(member)
		_ = sleep(ctx, max(scaled(e, restartPause), restartGap))
	}
	stopLoad()
	seen.catchUp(ctx, 0, scaled(e, longestCatchUp))
	if err == nil {
		err = context.Cause(ctx)
	}
	var result sample
	if err == nil {
		result = seen.summarize(restartMembers)
	}
	cancel()
	return result, errors.Join(err, tasks.Wait())
}

// sendSteadily feeds the queues in turn until ctx ends. It finishes a send that it has begun.
func sendSteadily(ctx context.Context, topic liveTopic, seen *deliveries) error {
	tick := time.Tick(sendEvery)
	for i := 0; ctx.Err() == nil; i++ {
		if err := topic.send(context.WithoutCancel(ctx), i%partitions, seen.depart()); err != nil {
			return err
		}
		<-tick
	}
	return nil
}
