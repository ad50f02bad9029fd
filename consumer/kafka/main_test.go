package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/consumer/kafka"
)

func TestMain(m *testing.M) {
	// sarama's metrics library keeps one goroutine for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCluster(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, kafka.Broker) {
	cluster, err := kfake.NewCluster(options...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster, kafka.Broker{Addrs: cluster.ListenAddrs()}
}

func newPublisher(t *testing.T, broker kafka.Broker) consumer.PublishCloser {
	publisher, err := broker.NewPublisher(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, publisher.Close()) })
	return publisher
}

func TestConformance(t *testing.T) {
	for _, rebalance := range []kafka.Rebalance{kafka.Cooperative, kafka.Eager} {
		t.Run(string(rebalance), func(t *testing.T) {
			t.Parallel()
			cluster, broker := newCluster(t)
			broker.Rebalance = rebalance
			consumertest.TestBroker(t, consumertest.Harness{
				Broker: broker, Publisher: newPublisher(t, broker),
				CreateTopic: func(name string, partitions int) error { return cluster.CreateTopic(name, int32(partitions), nil) },
			})
		})
	}
}
