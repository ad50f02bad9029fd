// Package rocketmq_test proves the RocketMQ adapter on real servers.
package rocketmq_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/integration/servers"
)

const lockLease = 8 * time.Second

// cluster is shared by the tests that neither restart it nor need other settings.
var cluster *servers.RocketMQ

func TestMain(m *testing.M) {
	var err error
	if cluster, err = servers.StartRocketMQ(context.Background(), servers.RocketMQConfig{LockLease: lockLease}); err == nil {
		m.Run()
		err = cluster.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func brokerOf(c *servers.RocketMQ) rocketmq.Broker {
	return rocketmq.Broker{NameServers: []string{c.Addr}, AccessKey: c.AccessKey, SecretKey: c.SecretKey, LockLease: lockLease}
}

func newPublisher(t *testing.T, broker rocketmq.Broker) *rocketmq.Publisher {
	publisher, err := broker.NewPublisher(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, publisher.Close()) })
	return publisher
}

func TestConformance(t *testing.T) {
	t.Parallel()
	broker := brokerOf(cluster)
	consumertest.TestBroker(t, consumertest.Harness{Broker: broker, Publisher: newPublisher(t, broker), CreateTopic: cluster.CreateTopic, OffsetOnly: true})
}
