package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	usualHandler   = 10 * time.Millisecond
	slowestHandler = 200 * time.Millisecond
	runBeforeStop  = time.Second

	stopMethod = "One key is in an hour's back-off. Handlers take 10 ms, and one in ten 200 ms. " +
		"After 1 s the stop is signalled as a slow handler begins; the time runs from " +
		"that handler's end until the consumer has committed, left its group and returned. " +
		"Watermill leaves while its handlers still run, so their messages go uncommitted and will repeat."
)

var (
	stopOverhead = metric{"ms beyond the slowest handler", 1}
	leftAtStop   = metric{"messages left", 0}
)

// measureStop has a slow handler signal the stop, so that it is the last of
// those then running to end. Handlers begun after the signal count against the contender.
func measureStop(ctx context.Context, b *backlog, consume consumeFunc) (sample, error) {
	t := newTrial(b)
	stuckKey := b.keySequence(0)()
	var (
		stuckAt, slowestEnd atomic.Pointer[time.Time]
		signalled           atomic.Bool
		signal              = make(chan struct{})
	)
	due := func() bool {
		since := stuckAt.Load()
		return since != nil && time.Since(*since) >= runBeforeStop
	}
	t.start(ctx, consume, func(value []byte) error {
		switch key, place := decodeValue(value); {
		case key == stuckKey:
			stuckAt.CompareAndSwap(nil, new(time.Now()))
			return errBackOff
		case (key+place)%10 != 0:
			time.Sleep(usualHandler)
		case due() && signalled.CompareAndSwap(false, true):
			close(signal)
			t.stop()
			time.Sleep(slowestHandler)
			slowestEnd.Store(new(time.Now()))
		default:
			time.Sleep(slowestHandler)
		}
		t.record(value)
		return nil
	})
	if err := errors.Join(t.await(signal, "the stop signal"), t.finish(ctx)); err != nil {
		return nil, err
	}
	end := slowestEnd.Load()
	if end == nil || end.After(t.stoppedAt) {
		return nil, errors.New("stopped without waiting for a running handler")
	}
	return sample{
		stopOverhead: t.stoppedAt.Sub(*end).Seconds() * 1000,
		leftAtStop:   float64(b.size - t.total()),
	}, nil
}
