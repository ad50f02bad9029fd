package main

import (
	"context"
	"crypto/rand"
	"errors"
	"time"
)

var (
	neighbourRate = metric{"other keys of its partition, % of those sent, before the window fills", 1}
	othersRate    = metric{"other partitions, % of those sent, throughout", 1}
	neighbourLate = metric{"other keys of its partition, % of those sent, throughout", 1}
)

func stuckKeyCase() benchCase {
	floor := func(m metric) target {
		return target{figure: m, value: func(r results) float64 { return r.median("lastcall", m) }, bound: 90}
	}
	return benchCase{
		name: "consumer/stuck-key",
		about: "About 100,000 messages a second are sent for 5 s, under keys with a Zipf distribution, to a handler that only counts. " +
			"The busiest key of one partition, which has 13% of its messages, fails and is in back-off. The first column is read after 1 s; the window fills later.",
		once:       true,
		contenders: consumerContenders(256, measureStuckKey),
		metrics:    []metric{neighbourRate, othersRate, neighbourLate},
		targets:    []target{floor(neighbourRate), floor(othersRate)},
	}
}

func measureStuckKey(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
	b := &backlog{topic: "stuck-" + rand.Text()[:6], layout: layout{zipf: true}}
	if err := b.fill(ctx, e, 1); err != nil {
		return nil, err
	}
	t, joined, own := newTrial(b), make(chan struct{}, 1), b.keysPerPartition()
	t.start(ctx, consume, func(value []byte) error {
		if key, _ := decodeValue(value); key == 0 {
			select {
			case joined <- struct{}{}:
			default:
			}
			return errBackOff
		}
		t.record(value)
		return nil
	})
	share := func(from, to uint32) float64 {
		var sent uint32
		for _, n := range b.places[from:to] {
			sent += n
		}
		return 100 * float64(sum(t.handled[from:to])) / float64(sent)
	}
	result, err := sample{}, t.await(joined, "the stuck key")
	for i, tick := 1, time.Tick(10*time.Millisecond); i <= 500 && err == nil; i++ {
		err = b.extend(batchSize)
		if <-tick; i == 100 {
			result[neighbourRate] = share(1, own)
		}
	}
	result[othersRate], result[neighbourLate] = share(own, keys), share(1, own)
	return result, errors.Join(err, t.finish(ctx))
}
