package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/internal/operator"
)

var (
	listRate   = metric{"listed/s", 0}
	replayRate = metric{"replayed/s", 0}
	resumeRate = metric{"skipped/s by a second replay", 0}
)

func deadLetterCases() (cases []benchCase) {
	for _, letters := range []int{100_000, 1_000_000} {
		cases = append(cases, benchCase{
			name:  fmt.Sprint("dlq/", letters),
			about: "The code of `lastcall dlq list` and `replay`, on 100-byte dead letters in one Kafka partition.",
			once:  true,
			contenders: []contender{{"lastcall", "--rate 0.", func(ctx context.Context, e *env) (sample, error) {
				return measureDeadLetters(ctx, e, scaled(e, letters))
			}}},
			metrics: []metric{listRate, replayRate, resumeRate},
		})
	}
	return cases
}

func measureDeadLetters(ctx context.Context, e *env, size int) (sample, error) {
	origin := &backlog{topic: "origin-" + rand.Text()[:6]}
	var headers []*sarama.RecordHeader
	for name, value := range map[string]string{
		consumer.HeaderVersion: "1", consumer.HeaderGroup: "billing", consumer.HeaderAttempts: "12", consumer.HeaderError: "order 12345 has no account",
		consumer.HeaderOriginTopic: origin.topic, consumer.HeaderOriginPartition: "0", consumer.HeaderOriginOffset: "12345",
		consumer.HeaderOriginTime: time.Now().Format(time.RFC3339Nano), consumer.HeaderFailedAt: time.Now().Format(time.RFC3339Nano),
	} {
		headers = append(headers, &sarama.RecordHeader{Key: []byte(name), Value: []byte(value)})
	}
	b := &backlog{topic: origin.topic + ".dlq", layout: layout{partitions: 1}, rewrite: func(r *sarama.Record) { r.Headers = headers }}
	if err := origin.fill(ctx, e, 0); err != nil {
		return nil, err
	}
	if err := b.fill(ctx, e, size); err != nil {
		return nil, err
	}
	admin, err := kafka.Broker{Addrs: []string{b.addr}}.Admin(ctx)
	if err != nil {
		return nil, err
	}
	defer admin.Close()

	all, result := operator.Selection{Topics: []string{b.topic}}, sample{}
	for _, m := range []metric{listRate, replayRate, resumeRate} {
		var tally operator.Tally
		var outcome operator.Outcome
		began := time.Now()
		if m == listRate {
			err = all.Each(ctx, admin, func(l *operator.Letter) error { tally.Add(l); return nil })
		} else {
			outcome, err = operator.Replay{Selection: all}.Run(ctx, admin)
		}
		if err != nil {
			return nil, err
		}
		if n := (map[metric]int{listRate: tally.Total, replayRate: outcome.Replayed, resumeRate: outcome.Already})[m]; n != b.size {
			return nil, fmt.Errorf("%s: %d of %d letters", m.name, n, b.size)
		}
		result[m] = float64(b.size) / time.Since(began).Seconds()
	}
	return result, nil
}
