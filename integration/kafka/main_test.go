// Package kafka_test runs the Kafka adapter against one real broker. Tests that
// freeze or restart it are not parallel, so they run alone.
package kafka_test

import (
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/integration/servers"
)

var server *servers.Kafka

func TestMain(m *testing.M) {
	servers.Main(m, 5, servers.Into(&server, servers.StartKafka))
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, rebalance := range []kafka.Rebalance{kafka.Cooperative, kafka.Eager} {
		t.Run(string(rebalance), func(t *testing.T) {
			t.Parallel()
			broker := kafka.Broker{Addrs: []string{server.Addr}, Rebalance: rebalance}
			consumertest.TestBroker(t, consumertest.Harness{
				Broker: broker, Publisher: newPublisher(t, broker),
				CreateTopic: func(name string, partitions int) error { return server.CreateTopic(name, partitions, nil) },
			})
		})
	}
}

func newPublisher(t *testing.T, broker kafka.Broker) consumer.PublishCloser {
	t.Helper()
	publisher, err := broker.NewPublisher(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, publisher.Close()) })
	return publisher
}

// patience bounds every wait. It is far above what a loaded machine needs.
const patience = 45 * time.Second
