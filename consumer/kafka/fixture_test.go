package kafka_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
)

const (
	topic, group = "orders", "billing"
	patience     = 45 * time.Second
)

// fixture is a fake cluster of three brokers, for the answers that one real broker cannot be made to give.
type fixture struct {
	*kfake.Cluster
	t         *testing.T
	broker    kafka.Broker
	publisher consumer.PublishCloser

	mu   sync.Mutex
	done []int
}

func newFixture(t *testing.T, partitions int32) *fixture {
	t.Parallel()
	f := &fixture{t: t}
	f.Cluster, f.broker = newCluster(t, kfake.SeedTopics(partitions, topic))
	f.publisher = newPublisher(t, f.broker)
	return f
}

const keys = 50

func numbered(from, to int) (messages []consumer.Message) {
	for n := from; n < to; n++ {
		messages = append(messages, consumer.Message{Topic: topic, Key: []byte(strconv.Itoa(n % keys)), Value: []byte(strconv.Itoa(n))})
	}
	return messages
}

func (f *fixture) publish(from, to int) {
	f.t.Helper()
	must(f.t, f.publisher.Publish(f.t.Context(), numbered(from, to)...))
}

func (f *fixture) start(stopTimeout time.Duration, handler consumer.Handler) (c *consumer.Consumer, stop func() error) {
	c, err := consumer.New(f.broker, consumer.Config{
		Group: group, Topics: []consumer.Topic{{Name: topic, Handler: handler}}, StopTimeout: stopTimeout,
		Logger: slog.New(slog.NewTextHandler(f.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	must(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- c.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	f.t.Cleanup(func() { _ = stop() })
	return c, stop
}

func (f *fixture) record(_ context.Context, m *consumer.Message) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := strconv.Atoi(string(m.Value))
	f.done = append(f.done, n)
	return err
}

func (f *fixture) await(count int) {
	f.t.Helper()
	eventually(f.t, strconv.Itoa(count)+" messages", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return len(f.done) >= count
	})
}

// wantOnceInOrder requires the numbers 0..count-1, rising within each key.
func (f *fixture) wantOnceInOrder(count int) {
	f.t.Helper()
	f.await(count)
	f.mu.Lock()
	defer f.mu.Unlock()
	var turns [keys]int
	for _, n := range f.done {
		if n >= count || n/keys != turns[n%keys] {
			f.t.Fatalf("message %d came as number %d of its key", n, turns[n%keys])
		}
		turns[n%keys]++
	}
}

// stored returns the number of records in the topic, and the sum of the group's offsets.
func (f *fixture) stored() (records, committed int64) {
	for _, p := range f.PartitionInfos(topic) {
		records += p.HighWatermark
	}
	if info := f.GroupInfo(group); info != nil {
		for _, commit := range info.Commits[topic] {
			committed += commit.Offset
		}
	}
	return records, committed
}

func (f *fixture) awaitHits(fault *kfake.FaultHandle, hits int) {
	f.t.Helper()
	eventually(f.t, "the fault to be met", func() bool { return fault.Hits() >= hits })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}
