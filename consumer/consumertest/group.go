package consumertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

// ErrCrashed is matched by the result of a consumer that [Member.Crash] has ended.
var ErrCrashed = errors.New("consumertest: the member crashed")

// revokeTimeout is what a revoked partition gets to drain, as under Kafka's default rebalance timeout.
const revokeTimeout = 54 * time.Second

type partitionID struct {
	topic     string
	partition int32
}

type messageID struct {
	partitionID
	offset int64
}

type group struct {
	members      []*Member
	owners       map[partitionID]*ownership
	positions    map[partitionID]ack.Position
	deadLettered map[messageID]bool
}

type ownership struct {
	member   *Member
	claim    *consumer.Claim
	next     int64
	revoking bool
}

func (b *Broker) group(name string) *group {
	if b.groups[name] == nil {
		b.groups[name] = &group{owners: map[partitionID]*ownership{}, positions: map[partitionID]ack.Position{}, deadLettered: map[messageID]bool{}}
	}
	return b.groups[name]
}

// Member is one running consumer, as the broker sees it.
type Member struct {
	broker  *Broker
	group   *group
	topics  map[string]string
	room    chan struct{}
	revokes sync.WaitGroup
	gone    error       // why it is out of the group
	lapsed  atomic.Bool // from losing its partitions until it has joined again
}

var errLeft = errors.New("consumertest: the member has left")

// Members returns the group's running consumers, the oldest first.
func (b *Broker) Members(group string) []*Member {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.group(group).members)
}

// Revoke takes all the member's partitions away in good order, as a rebalance
// does, and returns when they have drained. They are then assigned afresh.
func (m *Member) Revoke() {
	var revoked []partitionID
	var before []*ownership
	m.broker.update(func() {
		for id, o := range m.group.owners {
			if o.member == m {
				m.revoke(id, o)
				revoked, before = append(revoked, id), append(before, o)
			}
		}
	})
	for i, id := range revoked {
		_ = m.broker.await(context.Background(), func() bool { return m.group.owners[id] != before[i] })
	}
}

// Evict makes the member lose its partitions with no drain and no commit, as a
// missed session timeout does. It then joins again.
func (m *Member) Evict() {
	m.broker.update(func() { m.loseAll(errors.New("consumertest: the member was evicted")) })
}

// Crash ends the member as SIGKILL would: it commits and writes nothing more.
// Its handlers are cancelled, and its consumer stops with [ErrCrashed].
func (m *Member) Crash() { m.broker.update(func() { m.remove(ErrCrashed) }) }

func (m *Member) remove(reason error) {
	m.gone = cmp.Or(m.gone, reason)
	m.loseAll(reason)
	m.group.members = slices.DeleteFunc(m.group.members, func(other *Member) bool { return other == m })
}

func (m *Member) loseAll(cause error) {
	m.lapsed.Store(true)
	for id, o := range m.group.owners {
		if o.member == m {
			o.claim.Lose(cause)
			delete(m.group.owners, id)
		}
	}
}

func (m *Member) revoke(id partitionID, o *ownership) {
	if o.revoking {
		return
	}
	o.revoking = true
	m.revokes.Go(func() {
		o.claim.Revoke(revokeTimeout)
		m.broker.update(func() {
			if m.group.owners[id] == o {
				delete(m.group.owners, id)
			}
		})
	})
}

// Connect implements [consumer.Broker].
func (b *Broker) Connect(ctx context.Context, s consumer.Subscription) (_ consumer.Session, err error) {
	if err := b.answer(ctx); err != nil {
		return nil, err
	}
	m := &Member{broker: b, topics: map[string]string{}, room: make(chan struct{}, 1)}
	b.update(func() {
		for topic, deadLetters := range s.Topics {
			if b.topics[topic] == nil {
				err = fmt.Errorf("consumertest: topic %q does not exist; call CreateTopic first", topic)
				return
			}
			m.topics[topic] = cmp.Or(deadLetters, topic+".dlq")
			b.createTopic(m.topics[topic], 1)
		}
		m.group = b.group(s.Group)
		m.group.members = append(m.group.members, m)
	})
	if err != nil {
		return nil, err
	}
	return session{m}, nil
}

// session keeps the adapter's methods out of Member's documentation.
type session struct{ *Member }

func (session) System() string { return "consumertest" }

func (s session) Consume(assign func(consumer.Assignment) *consumer.Claim) error {
	for b := s.broker; ; {
		b.mu.Lock()
		gone, changed := s.gone, b.changed
		if gone == nil && !b.frozen {
			s.lapsed.Store(false)
			for topic := range s.topics {
				s.serve(topic, assign)
			}
		}
		b.mu.Unlock()
		if errors.Is(gone, errLeft) {
			return nil
		} else if gone != nil {
			return gone
		}
		select {
		case <-changed:
		case <-s.room:
		}
	}
}

// serve takes, gives up and feeds this member's share of a topic.
func (m *Member) serve(topic string, assign func(consumer.Assignment) *consumer.Claim) {
	subscribers := slices.DeleteFunc(slices.Clone(m.group.members), func(other *Member) bool { return other.topics[topic] == "" })
	for partition, log := range m.broker.topics[topic].partitions {
		id := partitionID{topic, int32(partition)}
		mine := subscribers[partition%len(subscribers)] == m
		if mine && m.group.owners[id] == nil {
			position := m.group.positions[id]
			claim := assign(consumer.Assignment{Topic: topic, Partition: id.partition, Position: position, Held: func(time.Time) bool { return !m.lapsed.Load() }, Wake: m.wake})
			if claim != nil {
				m.group.owners[id] = &ownership{member: m, claim: claim, next: position.Offset}
			}
		}
		switch o := m.group.owners[id]; {
		case o == nil || o.member != m:
		case !mine:
			m.revoke(id, o)
		default:
			const fetchSize = 64
			o.claim.Fetched(int64(len(log)), nil)
			for o.next < int64(len(log)) && o.claim.Room() > 0 {
				o.next = o.claim.Deliver(log[o.next:min(o.next+fetchSize, int64(len(log)))])
			}
		}
	}
}

func (m *Member) wake() {
	select {
	case m.room <- struct{}{}:
	default:
	}
}

func (s session) Commit(ctx context.Context, commits []consumer.Commit) []error {
	unanswered := s.broker.answer(ctx)
	verdicts := make([]error, len(commits))
	s.broker.update(func() {
		for i, c := range commits {
			id := partitionID{c.Topic, c.Partition}
			verdicts[i] = cmp.Or(unanswered, s.broker.commitRefusal)
			if o := s.group.owners[id]; o == nil || o.claim != c.Claim {
				verdicts[i] = errors.New("consumertest: the partition is no longer owned")
			}
			if verdicts[i] == nil {
				s.group.positions[id] = c.Position
			}
		}
	})
	return verdicts
}

func (s session) DeadLetter(ctx context.Context, m consumer.Message) error {
	id := messageID{partitionID{m.Topic, m.Partition}, m.Offset}
	m.Topic = s.topics[m.Topic]
	if err := s.broker.Publish(ctx, m); err != nil {
		return err
	}
	s.broker.update(func() { s.group.deadLettered[id] = true })
	return nil
}

func (s session) Leave(ctx context.Context) error {
	const leaveTimeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	err := s.broker.answer(ctx)
	s.broker.update(func() { s.remove(errLeft) })
	s.revokes.Wait()
	return err
}
