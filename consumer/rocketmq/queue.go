package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/remoting"
	"github.com/lastcall/lastcall/internal/wait"
)

const (
	lockPoll = 50 * time.Millisecond
	// revokeTimeout is what a queue that moves gets to drain. Only its next owner waits for it.
	revokeTimeout = time.Minute
	// queuesPerBroker spaces the brokers' partition numbers.
	queuesPerBroker = 1000
)

// queue is a queue in this member's share.
type queue struct {
	*session
	id        remoting.Queue
	clientID  string
	partition int32
	logger    *slog.Logger
	// wanted ends when the queue leaves the share.
	wanted context.Context
	unwant context.CancelFunc
	// broadcastAt stands in for the broker's offset in a broadcast, from one hold to the next.
	broadcastAt atomic.Pointer[int64]
}

func (s *session) newQueue(id remoting.Queue) *queue {
	q := &queue{session: s, id: id, clientID: s.clientID, logger: s.logger.With("topic", id.Topic, "broker", id.Broker, "queue", id.ID)}
	q.partition = int32(slices.Index(s.brokers, id.Broker)*queuesPerBroker + id.ID)
	if id.Topic == s.retryTopic {
		q.partition = -1 - q.partition
	}
	q.wanted, q.unwant = context.WithCancel(s.ctx)
	return q
}

// run holds the queue for as long as it is wanted: lock, read the offset, feed, drain, unlock.
func (q *queue) run() {
	asked := false
	for failures := 0; q.wanted.Err() == nil; {
		sent := time.Now()
		// A request that is given up may still be granted, after the unlock. So it outlives wanted.
		granted, err := q.lock(q.leaving)
		asked = granted || err != nil
		if granted {
			err = q.hold(sent)
		}
		if err == nil {
			failures = 0
		} else if failures++; failures%30 == 3 && q.wanted.Err() == nil {
			q.logger.Warn("cannot take a queue; retrying", "error", err)
		}
		if remoting.Refused(err, remoting.NoPermission) {
			q.fail(fmt.Errorf("topic %q: %w", q.id.Topic, err))
		}
		wait.Sleep(q.wanted, wait.Backoff(lockPoll, time.Second, failures))
	}
	if !asked || q.broker.Broadcast {
		return
	}
	if err := q.unlock(); err != nil {
		q.logger.Warn("cannot unlock a queue; its next owner must wait out the lease", "error", err)
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.ctx.Err() != nil {
			q.unlocks = cmp.Or(q.unlocks, fmt.Errorf("a queue of %q stays locked: %w", q.id.Topic, err))
		}
	}
}

func (q *queue) unlock() error {
	for tries := 1; ; tries++ {
		err := q.cluster.onMaster(q.leaving, q.id, func(addr string) error { return q.cluster.Unlock(q.leaving, addr, q.group, q.clientID, q.id) })
		if err == nil || tries == 6 || !wait.Sleep(q.leaving, wait.Backoff(20*time.Millisecond, time.Second, tries)) {
			return err
		}
	}
}

func (q *queue) lock(ctx context.Context) (granted bool, err error) {
	if q.broker.Broadcast {
		return true, nil
	}
	err = q.cluster.onMaster(ctx, q.id, func(addr string) (err error) {
		granted, err = q.cluster.Lock(ctx, addr, q.group, q.clientID, q.id)
		return err
	})
	return granted, err
}

// hold is one unbroken tenure of a queue's lock.
type hold struct {
	*queue
	since time.Time
	// trustedFor counts from since. The broker renews a lock even if another
	// member has held it meanwhile, so a tenure ends for good once this passes.
	trustedFor atomic.Int64
	// alive ends when the lock is lost or let go.
	alive context.Context
	lose  context.CancelCauseFunc
	room  chan struct{}
	// claims has one for each topic. Only the retry queue has several.
	claims map[string]*consumer.Claim

	// reset is where the broker has moved the position. Every later commit stores that instead.
	reset atomic.Pointer[int64]

	commitTurn sync.Mutex
	committed  int64
	mark       int64 // as stored, or -1 after a failure to store one
}

func (h *hold) held(now time.Time) bool {
	return h.alive.Err() == nil && int64(now.Sub(h.since)) < h.trustedFor.Load()
}

var errLockLost = errors.New("the queue's lock was refused, or not renewed in time")

func (q *queue) hold(lockedAt time.Time) error {
	h := &hold{queue: q, since: lockedAt, room: make(chan struct{}, 1), claims: map[string]*consumer.Claim{}}
	h.trustedFor.Store(int64(q.broker.lockLease() / 2))
	h.alive, h.lose = context.WithCancelCause(q.ctx)
	var renewals sync.WaitGroup
	renewals.Go(h.renew)
	defer renewals.Wait()
	defer h.lose(nil)

	start, stored, err := h.startOffset()
	if err == nil {
		err = h.readMark()
	}
	if err != nil {
		return err
	}
	if !h.open(start) { // the consumer is stopping
		<-q.wanted.Done()
	}
	h.feed(start, stored)
	h.close()
	if reset := h.reset.Load(); reset != nil && h.held(time.Now()) {
		return h.commit(h.alive, *reset)
	}
	return nil
}

// renew keeps the lock, through a drain too.
func (h *hold) renew() {
	lease := h.broker.lockLease()
	expiry := time.AfterFunc(time.Duration(h.trustedFor.Load())-time.Since(h.since), func() { h.lose(errLockLost) })
	defer expiry.Stop()
	for pause := lease / 6; wait.Sleep(h.alive, pause); {
		sent := time.Since(h.since)
		var granted bool
		var err error
		if h.held(time.Now()) {
			granted, err = h.lock(h.leaving)
		}
		switch {
		case !h.held(time.Now()) || err == nil && !granted:
			h.lose(errLockLost)
		case err != nil:
			pause = lease / 60
		default:
			h.trustedFor.Store(int64(sent + lease/2))
			expiry.Reset(sent + lease/2 - time.Since(h.since))
			pause = lease / 6
		}
	}
}

// startOffset reports whether it is the group's own, rather than zero for a queue that the group has never read.
func (h *hold) startOffset() (offset int64, stored bool, err error) {
	if at := h.broadcastAt.Load(); at != nil {
		return *at, true, nil
	}
	err = h.cluster.onMaster(h.alive, h.id, func(addr string) (err error) {
		if !h.broker.Broadcast {
			if offset, err = h.cluster.Committed(h.alive, addr, h.group, h.id); !remoting.Refused(err, remoting.NoOffset) {
				stored = true
				return err
			}
			if err := h.makeOffsetTable(addr); err != nil {
				return err
			}
		}
		if !h.broker.StartAtNewest || h.id.Topic == h.retryTopic {
			return nil
		}
		if offset, err = h.cluster.End(h.alive, addr, h.id); err != nil {
			return err
		}
		stored = true
		return h.commit(h.alive, offset) // or after a crash the next owner would start later
	})
	h.committed = offset
	return offset, stored, err
}

// commit never moves the offset back, which the claims of a retry queue would otherwise do to each other.
func (h *hold) commit(ctx context.Context, offset int64) error {
	h.commitTurn.Lock()
	defer h.commitTurn.Unlock()
	if reset := h.reset.Load(); reset != nil {
		offset, h.committed = *reset, *reset
	}
	if h.broker.Broadcast {
		h.broadcastAt.Store(new(offset))
		return nil
	}
	ctx, release := wait.Either(ctx, h.alive)
	defer release()
	offset = max(offset, h.committed)
	err := h.cluster.onMaster(ctx, h.id, func(addr string) error {
		if !h.held(time.Now()) {
			return errNotOwned
		}
		return h.cluster.Commit(ctx, addr, h.group, h.id, offset)
	})
	if err == nil {
		h.committed = offset
	}
	return err
}

// open reports false if the runtime takes no more claims.
func (h *hold) open(start int64) bool {
	wake := func() {
		select {
		case h.room <- struct{}{}:
		default:
		}
	}
	position := ack.Position{Offset: start, Mark: h.mark}
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, topic := range h.topics {
		if name != h.id.Topic && h.id.Topic != h.retryTopic {
			continue
		}
		a := consumer.Assignment{Topic: topic, Partition: h.partition, Position: position, OffsetOnly: true, Held: h.held, Wake: wake}
		if h.id.Topic == h.retryTopic {
			a.RetryOf = topic
		}
		claim := h.assign(a)
		if claim == nil {
			return false
		}
		h.claims[name], h.holds[claim] = claim, h
		context.AfterFunc(h.alive, func() { claim.Lose(context.Cause(h.alive)) })
	}
	return true
}

// close drains and commits the claims, unless the lock is lost, which has already ended them.
func (h *hold) close() {
	var drains sync.WaitGroup
	for _, claim := range h.claims {
		if h.held(time.Now()) {
			drains.Go(func() { claim.Revoke(revokeTimeout) })
		}
	}
	drains.Wait()
	if !h.held(time.Now()) && h.ctx.Err() == nil {
		h.lose(errLockLost)
		h.logger.Error("queue lost; work since its last commit will repeat", "cause", errLockLost)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, claim := range h.claims {
		claim.Lose(errNotOwned) // before the queue can be taken again
		delete(h.holds, claim)
	}
}
