package rocketmq_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/remoting"
)

// patience is below the lock lease.
const patience = 45 * time.Second

// fixture is one parallel test's group. Its methods use broker and group as they are at the call.
type fixture struct {
	*testing.T
	cluster *servers.RocketMQ
	broker  rocketmq.Broker
	group   string
	admin   *remoting.Client
}

func newFixture(t *testing.T, c *servers.RocketMQ) *fixture {
	t.Parallel()
	f := &fixture{
		T: t, cluster: c, group: unique("group"),
		broker: rocketmq.Broker{NameServers: []string{c.Addr}, AccessKey: c.AccessKey, SecretKey: c.SecretKey},
		admin:  &remoting.Client{AccessKey: c.AccessKey, SecretKey: c.SecretKey},
	}
	t.Cleanup(f.admin.Close)
	return f
}

func unique(kind string) string { return kind + "-" + rand.Text()[:10] }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			f.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (f *fixture) topic(queues int) string {
	f.Helper()
	name := unique("topic")
	f.must(f.cluster.CreateTopic(name, queues))
	return name
}

func firstQueue(topic string) remoting.Queue { return remoting.Queue{Topic: topic, Broker: "broker-0"} }

// committed sums the group's offsets on the topic, as the brokers have them.
func (f *fixture) committed(topic string) (sum int64) {
	f.Helper()
	route, err := f.admin.Route(f.Context(), f.cluster.Addr, topic)
	f.must(err)
	for _, q := range route.Readable {
		offset, err := f.admin.Committed(f.Context(), route.Masters[q.Broker], f.group, q)
		if !remoting.Refused(err, remoting.NoOffset) {
			f.must(err)
		}
		sum += offset
	}
	return sum
}

func (f *fixture) publisher() consumer.PublishCloser {
	f.Helper()
	publisher, err := f.broker.NewPublisher(f.Context())
	f.must(err)
	f.Cleanup(func() { f.must(publisher.Close()) })
	return publisher
}

// publish keeps the order of all the messages, whatever their keys.
func (f *fixture) publish(messages ...consumer.Message) {
	f.Helper()
	publisher := f.publisher()
	for _, m := range messages {
		f.must(publisher.Publish(f.Context(), m))
	}
}

// text makes a keyless message. Its headers are pairs of name and value.
func text(topic, value string, headers ...string) consumer.Message {
	m := consumer.Message{Topic: topic, Value: []byte(value)}
	for pair := range slices.Chunk(headers, 2) {
		m.Headers = append(m.Headers, consumer.Header{Key: pair[0], Value: []byte(pair[1])})
	}
	return m
}

// numbered makes keyless messages, which a publisher spreads evenly over the queues.
func numbered(topic string, from, to int) (messages []consumer.Message) {
	for _, value := range numbers(from, to) {
		messages = append(messages, text(topic, value))
	}
	return messages
}

func numbers(from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, strconv.Itoa(i))
	}
	return values
}

func (f *fixture) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(f.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func (f *fixture) consumer(topics ...consumer.Topic) *consumer.Consumer {
	f.Helper()
	c, err := consumer.New(f.broker, consumer.Config{Group: f.group, Topics: topics, StopTimeout: patience, Logger: f.logger()})
	f.must(err)
	return c
}

// run returns a stop that waits, and fails the test unless the run was clean. The test's end calls it too.
func (f *fixture) run(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			f.Errorf("the run ended with: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	f.Cleanup(stop)
	return stop
}

type member struct {
	*consumer.Consumer
	stop func()
}

func (f *fixture) start(topics ...consumer.Topic) member {
	f.Helper()
	c := f.consumer(topics...)
	return member{c, f.run(c.Run)}
}

// queues returns the partitions that the member owns, less the retry queues.
func (m member) queues() (owned []int32) {
	for _, s := range m.Status() {
		if s.Partition >= 0 {
			owned = append(owned, s.Partition)
		}
	}
	return owned
}

// watch reads a topic in a group of its own, without a filter.
func (f *fixture) watch(topic string) *journal {
	f.Helper()
	watcher, seen := *f, new(journal)
	watcher.group, watcher.broker.Tags, watcher.broker.SQL = unique("watcher"), nil, ""
	watcher.start(consumer.Topic{Name: topic, Handler: seen.handle})
	return seen
}

// journal records attempts.
type journal struct {
	mu       sync.Mutex
	messages []*consumer.Message
}

func (j *journal) handle(_ context.Context, m *consumer.Message) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.messages = append(j.messages, m)
	return nil
}

// then records each attempt before next runs it.
func (j *journal) then(next consumer.Handler) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		_ = j.handle(ctx, m)
		return next(ctx, m)
	}
}

func (j *journal) all() []*consumer.Message {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.messages)
}

func (j *journal) values() (values []string) {
	for _, m := range j.all() {
		values = append(values, string(m.Value))
	}
	return values
}

func (f *fixture) await(j *journal, n int) []*consumer.Message {
	f.Helper()
	f.eventually(fmt.Sprint(n, " messages"), func() bool { return len(j.all()) >= n })
	return j.all()
}

// expect waits for the journal to have exactly these values, in any order.
func (f *fixture) expect(j *journal, want ...string) {
	f.Helper()
	f.await(j, len(want))
	f.same(j.values(), want)
}

func (f *fixture) same(got, want []string) {
	f.Helper()
	if got, want := slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		f.Fatalf("got %q, want %q", got, want)
	}
}
