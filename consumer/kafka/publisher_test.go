package kafka_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lastcall/lastcall/consumer"
)

var produces = []kmsg.Key{kmsg.Produce}

// wantLog requires that the topic holds the numbers 0..count-1, once each and in order.
func (f *fixture) wantLog(count int) {
	f.t.Helper()
	if records, _ := f.stored(); records != int64(count) {
		f.t.Errorf("the topic has %d records, want %d", records, count)
	}
	f.start(patience, f.record)
	f.wantOnceInOrder(count)
}

func TestPublisherRetriesNeitherRepeatNorReorder(t *testing.T) {
	f := newFixture(t, 3)
	total := 0
	publish := func() {
		f.publish(total, total+100)
		total += 100
	}
	publish()
	// The first two answers come after the batch has been written.
	for _, err := range []*kerr.Error{
		kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.NotEnoughReplicas,
		kerr.NotLeaderForPartition, kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber,
	} {
		f.Fault(kfake.Fault{Keys: produces, Err: err, Count: 2})
		publish()
	}
	f.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("hang up"), true })
	publish()
	f.wantLog(total)
}

// The broker would take the next batch for a repeat of the one that was given up, and drop it.
func TestPublisherLosesNothingAfterGivingUpOnAWrittenBatch(t *testing.T) {
	f := newFixture(t, 1)
	f.broker.Configure = func(c *sarama.Config) { c.Producer.Retry.Max = 1 }
	f.publisher = newPublisher(t, f.broker)
	fault := f.Fault(kfake.Fault{Keys: produces, Err: kerr.RequestTimedOut, Count: -1})
	wantError(t, f.publisher.Publish(t.Context(), numbered(0, 10)...), topic, "time limit")
	fault.Remove()
	f.publish(10, 20)
	f.wantLog(20)
}

func TestPublisherSendsNothingBehindAFailedBatch(t *testing.T) {
	f := newFixture(t, 1)
	messages := numbered(0, 10)
	for i := range messages {
		messages[i].Headers = []consumer.Header{{Key: "so that each fills a batch", Value: make([]byte, 600_000)}}
	}
	f.Fault(kfake.Fault{Keys: produces, Err: kerr.InvalidRecord})
	wantError(t, f.publisher.Publish(t.Context(), messages...), topic)
	f.publish(0, 10)
	f.wantLog(10)
}

func TestCancelledPublishDropsWhatItHadNotSent(t *testing.T) {
	f := newFixture(t, 1)
	fault := f.Fault(kfake.Fault{Keys: produces, Err: kerr.NotEnoughReplicas, Count: -1})
	first := make(chan error, 1)
	go func() { first <- f.publisher.Publish(t.Context(), numbered(0, 10)...) }()
	f.awaitHits(fault, 1)
	cause := errors.New("the caller's reason")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, cause)
	defer cancel()
	if err := f.publisher.Publish(ctx, numbered(10, 20)...); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, cause) {
		t.Errorf("got %v, want the context's error and cause", err)
	}
	fault.Remove()
	must(t, <-first)
	f.publish(10, 20)
	f.wantLog(20)
}

func TestPublisherSendsNothingOfACallWithAMistake(t *testing.T) {
	f := newFixture(t, 1)
	for text, mistake := range map[string]consumer.Message{
		"no Topic":                 {},
		"before 1970":              {Topic: topic, Time: time.Unix(-1, 0)},
		"Producer.MaxMessageBytes": {Topic: topic, Value: make([]byte, 1<<20)},
		`"missing": it does not`:   {Topic: "missing"},
	} {
		wantError(t, f.publisher.Publish(t.Context(), append(numbered(0, 1), mistake)...), text)
	}
	must(t, f.publisher.Publish(t.Context()))
	f.publish(0, 1)
	f.wantLog(1)
}
