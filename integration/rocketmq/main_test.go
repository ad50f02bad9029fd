// Package rocketmq_test proves the RocketMQ adapter on real servers.
package rocketmq_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/integration/servers"
)

// The tests share two clusters: cluster has one open broker, and guarded has two
// with ACL. Both keep the 60 s lock lease, so a queue that is left locked fails its test.
var cluster, guarded *servers.RocketMQ

func TestMain(m *testing.M) {
	if os.Getenv(tlsChildEnv) != "" {
		m.Run()
		return
	}
	errs := make([]error, 2)
	var starts sync.WaitGroup
	starts.Go(func() { cluster, errs[0] = servers.StartRocketMQ(context.Background(), servers.RocketMQConfig{}) })
	starts.Go(func() {
		guarded, errs[1] = servers.StartRocketMQ(context.Background(), servers.RocketMQConfig{Brokers: 2, ACL: true})
	})
	starts.Wait()
	if errors.Join(errs...) == nil {
		_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line still wins
		m.Run()
	}
	for _, c := range []*servers.RocketMQ{cluster, guarded} {
		if c != nil {
			errs = append(errs, c.Close())
		}
	}
	if err := errors.Join(errs...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestConformance(t *testing.T) {
	f := newFixture(t, cluster)
	consumertest.TestBroker(t, consumertest.Harness{Broker: f.broker, Publisher: f.publisher(), CreateTopic: cluster.CreateTopic, OffsetOnly: true})
}
