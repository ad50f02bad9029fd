package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

// routes remembers what a publisher learns from the cluster: the topics'
// partitions and leaders, and its own producer id.
type routes struct {
	cluster *cluster
	// turn is held while asking, so that those who wait for the same answer share it.
	turn   turn
	topics sync.Map // of *route, by name
	newest atomic.Pointer[producer]
}

func newRoutes(c *cluster) *routes { return &routes{cluster: c, turn: newTurn()} }

// route is one answer about a topic.
type route struct {
	asked   time.Time
	leaders map[partitionID]leader
	// all has the partition numbers, and led those that have a leader.
	all, led []int32

	mu          sync.Mutex
	partitioner sarama.Partitioner
}

// find returns a recent route, or an old one if the cluster gives none now.
func (r *routes) find(ctx context.Context, topic string) (*route, error) {
	metadata := r.cluster.config.Metadata
	found, err := r.since(ctx, topic, time.Now().Add(-metadata.RefreshFrequency))
	if old := r.known(topic); err != nil && old != nil && mayPass(err) {
		return old, nil
	}
	// A topic that has just been created takes a moment to reach every broker.
	for range metadata.Retry.Max {
		if !isAny(err, sarama.ErrUnknownTopicOrPartition) {
			break
		}
		wait.Sleep(ctx, metadata.Retry.Backoff)
		found, err = r.since(ctx, topic, time.Now())
	}
	if isAny(err, sarama.ErrUnknownTopicOrPartition) {
		err = errNoTopic
	}
	return found, err
}

func (r *routes) known(topic string) *route {
	stored, _ := r.topics.Load(topic)
	found, _ := stored.(*route)
	return found
}

// since returns a route that was asked for no earlier than the given time.
func (r *routes) since(ctx context.Context, topic string, earliest time.Time) (*route, error) {
	fresh := func(found *route) bool { return found != nil && !found.asked.Before(earliest) }
	if found := r.known(topic); fresh(found) {
		return found, nil
	}
	if err := r.turn.take(ctx); err != nil {
		return nil, err
	}
	defer r.turn.give()
	if found := r.known(topic); fresh(found) {
		return found, nil
	}

	found := &route{asked: time.Now(), partitioner: r.cluster.config.Producer.Partitioner(topic)}
	l, err := r.cluster.describe(ctx, []string{topic})
	if err == nil {
		err = verdict(l.topics[topic].Err)
	}
	if err != nil {
		return nil, err
	}
	found.leaders = l.leaders
	for number := range int32(len(l.topics[topic].Partitions)) {
		found.all = append(found.all, number)
		if _, ok := l.leaders[partitionID{topic, number}]; ok {
			found.led = append(found.led, number)
		}
	}
	if len(found.led) == 0 {
		return nil, sarama.ErrLeaderNotAvailable
	}
	r.topics.Store(topic, found)
	return found, nil
}

// place chooses a message's partition. One that may go anywhere avoids those without a leader.
func (r *route) place(m *consumer.Message) (partitionID, error) {
	shown := &sarama.ProducerMessage{Topic: m.Topic, Timestamp: m.Time}
	if m.Key != nil {
		shown.Key = sarama.ByteEncoder(m.Key)
	}
	if m.Value != nil {
		shown.Value = sarama.ByteEncoder(m.Value)
	}
	for _, h := range m.Headers {
		shown.Headers = append(shown.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	fixed := r.partitioner.RequiresConsistency()
	if dynamic, ok := r.partitioner.(sarama.DynamicConsistencyPartitioner); ok {
		fixed = dynamic.MessageRequiresConsistency(shown)
	}
	choices := r.led
	if fixed {
		choices = r.all
	}
	i, err := r.partitioner.Partition(shown, int32(len(choices)))
	switch {
	case err != nil:
		return partitionID{}, err
	case i < 0 || int(i) >= len(choices):
		return partitionID{}, sarama.ErrInvalidPartition
	}
	return partitionID{m.Topic, choices[i]}, nil
}

// producer is an identity under which the broker recognises repeated batches.
type producer struct {
	id    int64
	epoch int16
}

// producer returns the newest identity, or a new one if that is the spent one.
func (r *routes) producer(ctx context.Context, spent *producer) (*producer, error) {
	if newest := r.newest.Load(); newest != nil && newest != spent {
		return newest, nil
	}
	if err := r.turn.take(ctx); err != nil {
		return nil, err
	}
	defer r.turn.give()
	if newest := r.newest.Load(); newest != nil && newest != spent {
		return newest, nil
	}
	response, err := askAny(ctx, r.cluster, (*sarama.Broker).InitProducerID, &sarama.InitProducerIDRequest{Version: 1})
	if err == nil {
		err = verdict(response.Err)
	}
	if err != nil {
		return nil, err
	}
	newest := &producer{response.ProducerID, response.ProducerEpoch}
	r.newest.Store(newest)
	return newest, nil
}
