// Package consumertest has an in-memory broker for testing handlers and
// consumers, and [TestBroker], the suite that every broker adapter passes.
//
// The broker runs the real consumer runtime, with real commits, so retries, key
// order and handovers behave as in production. It does no I/O: inside
// testing/synctest, back-offs and the once-a-second commit take no time.
package consumertest

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

// Broker is an in-memory [consumer.Broker] and [consumer.Publisher]. It is safe for concurrent use.
type Broker struct {
	mu sync.Mutex
	// changed is closed and replaced whenever anything that a goroutine may wait for changes.
	changed       chan struct{}
	topics        map[string]*topic
	groups        map[string]*group
	frozen        bool
	commitRefusal error
}

type topic struct {
	partitions [][]consumer.Message
	keyless    int // spreads keyless messages over the partitions
	refusal    error
}

// NewBroker returns a broker with no topics.
func NewBroker() *Broker {
	return &Broker{changed: make(chan struct{}), topics: map[string]*topic{}, groups: map[string]*group{}}
}

// update makes a change under the lock and wakes whoever waits for one.
func (b *Broker) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}

// await returns once done, which runs under the lock, reports true.
func (b *Broker) await(ctx context.Context, done func() bool) error {
	for {
		b.mu.Lock()
		ok, changed := done(), b.changed
		b.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// answer waits while the broker is frozen.
func (b *Broker) answer(ctx context.Context) error {
	return b.await(ctx, func() bool { return !b.frozen })
}

// CreateTopic adds a topic with at least one partition, unless it exists.
// Dead-letter topics are created when a consumer starts, with the default name topic + ".dlq".
func (b *Broker) CreateTopic(name string, partitions int) {
	b.update(func() { b.createTopic(name, partitions) })
}

func (b *Broker) createTopic(name string, partitions int) *topic {
	if b.topics[name] == nil {
		b.topics[name] = &topic{partitions: make([][]consumer.Message, max(partitions, 1))}
	}
	return b.topics[name]
}

// Publish implements [consumer.Publisher]. A message's key chooses its partition.
func (b *Broker) Publish(ctx context.Context, messages ...consumer.Message) (err error) {
	if err := b.answer(ctx); err != nil {
		return err
	}
	b.update(func() {
		for _, m := range messages {
			t := b.topics[m.Topic]
			if t == nil {
				err = fmt.Errorf("consumertest: topic %q does not exist", m.Topic)
				return
			}
			if err = t.refusal; err != nil {
				return
			}
			choice := int(crc32.ChecksumIEEE(m.Key) >> 1)
			if m.Key == nil {
				choice, t.keyless = t.keyless, t.keyless+1
			}
			t.append(choice%len(t.partitions), m.Traced(ctx))
		}
	})
	return err
}

func (t *topic) append(partition int, original consumer.Message) {
	m := original.Clone()
	m.Partition, m.Offset, m.Attempt = int32(partition), int64(len(t.partitions[partition])), 0
	if m.Time.IsZero() {
		m.Time = time.Now()
	}
	t.partitions[partition] = append(t.partitions[partition], m)
}

// Duplicate appends a second copy of every message in the topic, as producers that resend would.
func (b *Broker) Duplicate(topic string) {
	b.update(func() {
		t := b.mustTopic(topic)
		for partition, log := range t.partitions {
			for _, m := range log {
				t.append(partition, m)
			}
		}
	})
}

func (b *Broker) mustTopic(name string) *topic {
	if b.topics[name] == nil {
		panic(fmt.Sprintf("consumertest: topic %q does not exist", name))
	}
	return b.topics[name]
}

// Messages returns copies of a topic's messages, by partition and then offset.
func (b *Broker) Messages(topic string) []consumer.Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	messages := slices.Concat(b.mustTopic(topic).partitions...)
	for i := range messages {
		messages[i] = messages[i].Clone()
	}
	return messages
}

// Outcomes sorts a topic's messages by what a group has committed about them.
type Outcomes struct {
	// Acked and DeadLettered are settled and will not be delivered again.
	Acked, DeadLettered []consumer.Message
	// Pending would be delivered to the group's next member.
	Pending []consumer.Message
}

// Outcomes reads the group's last commit. Call [Broker.WaitSettled], or stop the consumer, first.
func (b *Broker) Outcomes(group, topic string) Outcomes {
	b.mu.Lock()
	defer b.mu.Unlock()
	g := b.group(group)
	var o Outcomes
	for partition, log := range b.mustTopic(topic).partitions {
		id := partitionID{topic, int32(partition)}
		ledger := ack.Resume(g.positions[id])
		for _, m := range log {
			switch {
			case ledger.NextUnsettled(m.Offset) == m.Offset:
				o.Pending = append(o.Pending, m.Clone())
			case g.deadLettered[messageID{id, m.Offset}]:
				o.DeadLettered = append(o.DeadLettered, m.Clone())
			default:
				o.Acked = append(o.Acked, m.Clone())
			}
		}
	}
	return o
}

// WaitSettled returns once the group has committed every message of the topic, or ctx ends.
func (b *Broker) WaitSettled(ctx context.Context, group, topic string) error {
	return b.await(ctx, func() bool {
		for partition, log := range b.mustTopic(topic).partitions {
			if b.group(group).positions[partitionID{topic, int32(partition)}].Offset < int64(len(log)) {
				return false
			}
		}
		return true
	})
}

// RefuseCommits makes every commit fail with err, until it is called with nil.
func (b *Broker) RefuseCommits(err error) { b.update(func() { b.commitRefusal = err }) }

// RefuseWrites makes every write to the topic fail with err, until it is called
// with nil. It creates the topic if need be, so it can name a dead-letter topic in advance.
func (b *Broker) RefuseWrites(topic string, err error) {
	b.update(func() { b.createTopic(topic, 1).refusal = err })
}

// Freeze makes the broker stop answering, or answer again.
func (b *Broker) Freeze(frozen bool) { b.update(func() { b.frozen = frozen }) }
