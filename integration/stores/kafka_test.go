package stores_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
)

func TestOneKeyStaysInOrderThroughFailedProducesAndALeaderMove(t *testing.T) {
	const n = 1000
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(1, "out"))
		must(t, err)
		t.Cleanup(cluster.Close)
		publisher, err := kafka.Broker{Addrs: cluster.ListenAddrs()}.NewPublisher(sqltest.Bounded(t))
		must(t, err)
		t.Cleanup(func() { publisher.Close() })

		db := d.Connect(t)
		var reached [n]atomic.Bool
		var refusals atomic.Int64
		refused := make(chan func(), 1)
		o := openOutbox(t, db, publisherFunc(func(ctx context.Context, messages ...consumer.Message) error {
			switch i, _ := strconv.Atoi(string(messages[0].Value)); {
			case reached[i].Swap(true):
			case i == 300:
				cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("hang up"), true })
			case i == 500:
				fault := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
				refused <- func() { fault.Remove() }
			case i == 700:
				if err := cluster.MoveTopicPartition("out", 0, (cluster.LeaderFor("out", 0)+1)%3); err != nil {
					t.Error(err)
				}
			}
			err := publisher.Publish(ctx, messages...)
			if err != nil {
				refusals.Add(1)
			}
			return err
		}))
		enqueue(t, db, o, 0, n)
		run(t, o)
		sqltest.Eventually(t, "the broker has refused twice", func() bool { return refusals.Load() >= 2 })
		if left := sqltest.Count(t, db, "lastcall_outbox"); left != 500 {
			t.Errorf("%d rows are left, and 500 are unconfirmed", left)
		}
		(<-refused)()
		sqltest.Eventually(t, "every row is deleted", func() bool { return sqltest.Count(t, db, "lastcall_outbox") == 0 })

		reader, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("out"))
		must(t, err)
		defer reader.Close()
		var out topic
		for first, ctx := []int(nil), sqltest.Bounded(t); len(first) < n; first, _ = out.read(t) {
			fetches := reader.PollFetches(ctx)
			must(t, fetches.Err())
			for _, r := range fetches.Records() {
				out.messages = append(out.messages, consumer.Message{Value: r.Value, Headers: []consumer.Header{consumer.Header(r.Headers[0])}})
			}
		}
		out.await(t, span(0, n)...)
	})
}
