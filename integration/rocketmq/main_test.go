// Package rocketmq_test proves the RocketMQ adapter on real servers.
package rocketmq_test

import (
	"os"
	"testing"

	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/integration/servers"
)

// The tests share three clusters: cluster has one open broker, guarded has two with ACL, and
// forgetful retains nothing. All keep the 60 s lock lease, so a queue that is left locked fails its test.
var cluster, guarded, forgetful *servers.RocketMQ

func TestMain(m *testing.M) {
	if os.Getenv(tlsChildEnv) != "" {
		m.Run()
		return
	}
	servers.Main(m, 8,
		servers.Into(&cluster, servers.RocketMQConfig{}.Start),
		servers.Into(&guarded, servers.RocketMQConfig{Brokers: 2, ACL: true}.Start),
		servers.Into(&forgetful, servers.RocketMQConfig{NoRetention: true}.Start),
	)
}

func TestConformance(t *testing.T) {
	f := newFixture(t, cluster)
	consumertest.TestBroker(t, consumertest.Harness{Broker: f.broker, Publisher: f.publisher(), CreateTopic: cluster.CreateTopic, OffsetOnly: true})
}
