package rocketmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"slices"
	"time"

	client "github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/lastcall/lastcall/internal/remoting"
	"github.com/lastcall/lastcall/internal/wait"
)

// member is the part of the client's pull consumer that the adapter uses. None of it heeds a context.
type member interface {
	Start() error
	Shutdown() error
	Rebalance()
	GetTopicRouteInfo(topic string) ([]*primitive.MessageQueue, error)
}

func (s *session) newMember() (member, error) {
	if err := agreeOnTLS(s.broker.UnverifiedTLS); err != nil {
		return nil, err
	}
	var nameServers []string
	for _, addr := range s.broker.NameServers {
		nameServers = append(nameServers, "http://"+addr) // the only way in which the client takes a host name
	}
	host, _ := os.Hostname()
	options := []client.Option{
		client.WithGroupName(s.group),
		client.WithNsResolver(primitive.NewPassthroughResolver(nameServers)),
		// The default, IP and pid, is the same in many containers.
		client.WithInstance(host + "-" + rand.Text()[:12]),
		client.WithCredentials(primitive.Credentials{AccessKey: s.broker.AccessKey, SecretKey: s.broker.SecretKey}),
		client.WithStrategy(s.rebalance),
	}
	if s.broker.UnverifiedTLS {
		options = append(options, client.WithTls(true))
	}
	m, err := client.NewPullConsumer(options...)
	if err != nil {
		return nil, err
	}
	kind, filter := s.broker.filter()
	selector := client.MessageSelector{Type: client.ExpressionType(kind), Expression: filter}
	for topic := range s.topics {
		if err := m.Subscribe(topic, selector); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// rebalance is the client's strategy hook. It notes this member's share of one
// topic and returns none, so that the client itself never pulls or commits.
func (s *session) rebalance(group, clientID string, all []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
	if len(all) == 0 || s.broker.Broadcast && all[0].Topic == s.retryTopic {
		return nil
	}
	all = s.withAddedQueues(all)
	share := all
	// A member whose connection broke is unlisted until its client's next heartbeat, up to 30 s
	// away. If nobody is listed, each asks for every queue, and the locks decide.
	if !s.broker.Broadcast && len(members) > 0 {
		listed := slices.Contains(members, clientID)
		if wasUnlisted := s.unlisted.Swap(!listed); !listed {
			// The locks keep the present share safe until the next heartbeat lists it again.
			if !wasUnlisted {
				s.logger.Warn("the broker does not list this member; keeping its queues", "topic", all[0].Topic)
			}
			return nil
		}
		share = client.AllocateByAveragely(group, clientID, all, members)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clientID = clientID
	wanted := map[remoting.Queue]bool{}
	for _, q := range share {
		wanted[remoting.Queue{Topic: q.Topic, Broker: q.BrokerName, ID: q.QueueId}] = true
	}
	for _, q := range all {
		if !slices.Contains(s.brokers, q.BrokerName) {
			s.brokers = append(s.brokers, q.BrokerName)
		}
	}
	s.shares[all[0].Topic] = wanted
	s.reconcile()
	return nil
}

// withAddedQueues makes up for the client, which looks for new queues only every 30 s. It keeps the client's order.
func (s *session) withAddedQueues(known []*primitive.MessageQueue) (all []*primitive.MessageQueue) {
	for _, q := range s.cluster.lastRoute(known[0].Topic).Readable {
		all = append(all, &primitive.MessageQueue{Topic: q.Topic, BrokerName: q.Broker, QueueId: q.ID})
	}
	if len(all) <= len(known) {
		return known
	}
	slices.SortFunc(all, func(a, b *primitive.MessageQueue) int {
		return cmp.Or(cmp.Compare(a.BrokerName, b.BrokerName), cmp.Compare(a.QueueId, b.QueueId))
	})
	return all
}

// reconcile starts a goroutine for each wanted queue, and tells the others to let go.
func (s *session) reconcile() {
	for id, q := range s.queues {
		if !s.shares[id.Topic][id] {
			q.unwant()
		}
	}
	if s.assign == nil || s.ctx.Err() != nil {
		return
	}
	for _, share := range s.shares {
		for id := range share {
			if s.queues[id] != nil { // a release finishes before the queue is taken again
				continue
			}
			q := s.newQueue(id)
			s.queues[id] = q
			s.tasks.Go(func() {
				q.run()
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.queues, id)
				s.reconcile()
			})
		}
	}
}

// nudge makes the client find the retry topic, which the first heartbeat
// creates after it has looked, looks for added queues, and makes up for a missed notice of a rebalance.
func (s *session) nudge() {
	for pause := 100 * time.Millisecond; s.ctx.Err() == nil; pause = min(2*pause, 3*time.Second) {
		_, _ = s.member.GetTopicRouteInfo(s.retryTopic)
		asking, cancel := context.WithTimeout(s.ctx, time.Second)
		for topic := range s.topics {
			_, _ = s.cluster.ask(asking, topic) // the last route stays
		}
		cancel()
		if s.ctx.Err() == nil {
			s.member.Rebalance()
		}
		wait.Sleep(s.ctx, pause)
	}
}
