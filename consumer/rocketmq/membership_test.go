package rocketmq

import (
	"log/slog"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/lastcall/lastcall/internal/remoting"
)

func TestUnlistedMemberKeepsItsShareUnlessNobodyIsListed(t *testing.T) {
	s := &session{cluster: newCluster(Broker{}), logger: slog.New(slog.DiscardHandler), shares: map[string]map[remoting.Queue]bool{}}
	queues := []*primitive.MessageQueue{{Topic: "orders", BrokerName: "b", QueueId: 0}, {Topic: "orders", BrokerName: "b", QueueId: 1}}
	for _, step := range []struct {
		listed []string
		want   int
	}{{[]string{"me", "peer"}, 1}, {[]string{"peer"}, 1}, {nil, 2}, {[]string{"me", "peer"}, 1}} {
		s.rebalance("billing", "me", queues, step.listed)
		if got := len(s.shares["orders"]); got != step.want {
			t.Errorf("with %q listed it wants %d queues, not %d", step.listed, got, step.want)
		}
	}
}
