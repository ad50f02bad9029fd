package kafka

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

// partition is an owned partition.
type partition struct {
	id    partitionID
	claim *consumer.Claim
	// closing is set once it is being revoked, or is lost.
	closing atomic.Bool
	// source is the fetch loop that has it, and that alone may use the fields below.
	source atomic.Pointer[source]

	offset   int64
	epoch    int32
	minFetch int
	fullAt   time.Time // when its window filled; zero while it has room
	askedAt  time.Time
	retry    retrier
	retryAt  time.Time
}

func (p *partition) wake() {
	if s := p.source.Load(); s != nil {
		s.wake.raise()
	}
}

// reconcile revokes what is no longer assigned, and starts what is not owned yet.
func (s *session) reconcile(assign func(consumer.Assignment) *consumer.Claim) error {
	s.mu.Lock()
	for id, p := range s.owned {
		if !s.assigned[id] && !p.closing.Swap(true) {
			s.tasks.Go(func() { s.revoke(p) })
		}
	}
	var gained []partitionID
	for id, assigned := range s.assigned {
		if assigned && s.owned[id] == nil {
			gained = append(gained, id)
		}
	}
	s.mu.Unlock()
	if len(gained) == 0 {
		return nil
	}

	positions, err := s.startPositions(gained)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expireLease()
	var started []*partition
	for id, position := range positions {
		if !s.assigned[id] {
			continue
		}
		p := &partition{id: id, offset: position.Offset}
		p.claim = assign(consumer.Assignment{Topic: id.topic, Partition: id.partition, RetryOf: s.retryOf[id.topic], Position: position, Held: s.leaseHeld, Wake: p.wake})
		if p.claim != nil {
			s.owned[id] = p
			started = append(started, p)
		}
	}
	s.fetcher.add(started...)
	return err
}

func (s *session) revoke(p *partition) {
	group := s.config.Consumer.Group
	p.claim.Revoke(withMargin(group.Rebalance.Timeout) - group.Heartbeat.Interval)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owned[p.id] == p {
		delete(s.owned, p.id)
	}
	for _, other := range s.owned {
		if other.closing.Load() {
			// Partitions that finish close together share one rebalance.
			time.AfterFunc(250*time.Millisecond, s.changed.raise)
			return
		}
	}
	s.changed.raise()
}

func (s *session) lose(p *partition, cause error) {
	p.closing.Store(true)
	p.claim.Lose(cause)
	delete(s.owned, p.id)
}

// restart drops a partition whose position lies beyond its log, and starts it again at offset.
func (s *session) restart(p *partition, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owned[p.id] == p {
		s.lose(p, sarama.ErrOffsetOutOfRange)
		s.resets[p.id] = offset
		s.changed.raise()
	}
}

// startPositions returns the position of each partition that can start now. A
// start that was not stored is committed first: were the member to crash, the
// next would otherwise choose a later one.
func (s *session) startPositions(ids []partitionID) (map[partitionID]ack.Position, error) {
	stored, err := s.storedPositions(ids)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, ok := stored[id]; !ok && s.retryOf[id.topic] != "" {
			stored[id] = ack.Position{} // at its oldest, whatever the setting for other topics
		}
	}
	starts := map[partitionID]int64{}
	if unset := slices.DeleteFunc(slices.Clone(ids), func(id partitionID) bool { _, ok := stored[id]; return ok }); len(unset) > 0 {
		if starts, err = s.cluster.logOffsets(s.ctx, unset, s.config.Consumer.Offsets.Initial); starts == nil {
			return stored, err
		}
	}
	s.mu.Lock()
	for _, id := range ids {
		if offset, ok := s.resets[id]; ok {
			starts[id] = offset
			delete(stored, id)
			delete(s.resets, id) // if this start fails, the next fetch finds the fault again
		}
	}
	s.mu.Unlock()

	var commits []consumer.Commit
	for id, offset := range starts {
		commits = append(commits, consumer.Commit{Topic: id.topic, Partition: id.partition, Position: ack.Position{Offset: offset}})
	}
	for i, refusal := range s.Commit(s.ctx, commits) {
		if c := commits[i]; refusal == nil {
			stored[partitionID{c.Topic, c.Partition}] = c.Position
		} else {
			err = refusal
		}
	}
	return stored, err
}
