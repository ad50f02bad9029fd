package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
)

// wideInput differs from consumer/no-op in one way.
type wideInput struct {
	name, about string
	size        int
	backlog     backlog
	// ours and peers replace the usual contenders.
	ours, peers consumeFunc
}

func wideCases() (cases []benchCase) {
	const usual = 300_000
	serial, letters := 0, rand.New(rand.NewPCG(1, 1))
	inputs := []wideInput{
		{name: "1-partition", about: "One partition.", backlog: backlog{layout: layout{partitions: 1}}},
		{name: "500-partitions", about: "500 partitions.", backlog: backlog{layout: layout{partitions: 500}}},
		{name: "50-topics", about: "50 topics of 4 partitions.", backlog: backlog{layout: layout{topics: 50, partitions: 200}}},
		{name: "one-key", about: "One key, and so one partition.", backlog: backlog{layout: layout{partitions: 1, keys: 1}}},
		{name: "distinct-keys", about: "Every key is different.", backlog: backlog{layout: layout{anyOrder: true}, rewrite: func(r *sarama.Record) {
			serial++
			r.Key = strconv.AppendInt(nil, int64(serial), 10)
		}}},
		{name: "zipf", about: "Keys have a Zipf distribution.", backlog: backlog{layout: layout{zipf: true}}},
		{name: "1MB", about: "Messages of 1 MB.", size: 200, backlog: backlog{layout: layout{valueSize: 1_000_000}}},
		{name: "zstd", about: "Batches are compressed with zstd, to about half.", backlog: backlog{layout: layout{codec: sarama.CompressionZSTD}, rewrite: func(r *sarama.Record) {
			for i := 8; i < len(r.Value); i++ {
				r.Value[i] = 'a' + byte(letters.IntN(16))
			}
		}}},
		{name: "headers", about: "20 headers on each message.", size: usual / 3, backlog: backlog{rewrite: func(r *sarama.Record) {
			for i := range 20 {
				r.Headers = append(r.Headers, &sarama.RecordHeader{Key: fmt.Append(nil, "header-", i), Value: []byte("a short value")})
			}
		}}},
		{name: "failures", about: "One message in ten fails once, and is retried after 10 ms.", ours: consumeFailing, peers: consumeFailingInPlace},
		{name: "batch", about: "lastcall has a batch handler, with its defaults: 8 batches of up to 500 at once.", ours: consumeBatches},
	}
	for _, input := range inputs {
		if input.size == 0 {
			input.size = usual
		}
		cases = append(cases, input.at(input.size), input.at(10*input.size))
	}
	return cases
}

func (in wideInput) at(size int) benchCase {
	b := &in.backlog
	b.topic = fmt.Sprint(in.name, "-", size)
	measure := func(ctx context.Context, e *env, consume consumeFunc) (sample, error) {
		return measureThroughput(ctx, e, newTrial(b), consume, 0)
	}
	contenders := consumerContenders(256, measure)
	for i, own := range []consumeFunc{in.ours, in.peers} {
		if own != nil {
			contenders[i].settings += " But see the case's description."
			contenders[i].measure = func(ctx context.Context, e *env) (sample, error) { return measure(ctx, e, own) }
		}
	}
	if in.peers != nil || b.topics > 1 { // which the Watermill contender does not cover
		contenders = slices.Clip(contenders[:2])
	}
	return benchCase{
		name:       "wide/" + b.topic,
		about:      fmt.Sprintf("As consumer/no-op, on %s messages. %s", messageRate.format(float64(size)), in.about),
		setUp:      func(ctx context.Context, e *env) error { return b.fill(ctx, e, scaled(e, size)) },
		contenders: contenders,
		metrics:    []metric{messageRate, allocations, measuredFor},
	}
}

const retryDelay = 10 * time.Millisecond

var errOnce = errors.New("a planned failure")

func failsOnce(value []byte) bool {
	key, place := decodeValue(value)
	return (key+place)%10 == 0
}

func consumeFailing(ctx context.Context, s subscription) error {
	return runLastcall(ctx, kafkaAt(s.addr), s, consumer.Topic{
		Concurrency: 256, Retry: consumer.Retry{Backoff: retryDelay},
		Handler: func(_ context.Context, m *consumer.Message) error {
			if m.Attempt == 1 && failsOnce(m.Value) {
				return errOnce
			}
			return s.handle(m.Value)
		},
	})
}

func consumeFailingInPlace(ctx context.Context, s subscription) error {
	handle := s.handle
	s.handle = func(value []byte) error {
		if failsOnce(value) {
			time.Sleep(retryDelay)
		}
		return handle(value)
	}
	return consumeSarama(peerConfig)(ctx, s)
}

func consumeBatches(ctx context.Context, s subscription) error {
	return runLastcall(ctx, kafkaAt(s.addr), s, consumer.Topic{Batch: consumer.Batch{Handler: func(_ context.Context, messages []*consumer.Message) (err error) {
		for _, m := range messages {
			err = errors.Join(err, s.handle(m.Value))
		}
		return err
	}}})
}
