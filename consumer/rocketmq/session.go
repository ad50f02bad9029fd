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

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/remoting"
)

// session is one member of a group. membership.go learns its share, queue.go
// locks and releases each queue, and pull.go feeds it.
type session struct {
	broker Broker
	// group, retryTopic and the keys of topics are names on the broker. The others are the user's.
	group, retryTopic string
	topics            map[string]string
	deadLetterTopics  map[string]string
	logger            *slog.Logger
	cluster           *cluster
	publisher         *publisher
	member            member

	// ctx ends at Leave, and leaving when the time for that is up.
	ctx, leaving    context.Context
	end, endLeaving context.CancelFunc
	tasks           sync.WaitGroup
	fatal           chan error
	unlisted        atomic.Bool
	firstCommit     sync.Mutex

	mu       sync.Mutex
	assign   func(consumer.Assignment) *consumer.Claim
	clientID string
	brokers  []string // in the order in which they number partitions
	shares   map[string]map[remoting.Queue]bool
	queues   map[remoting.Queue]*queue
	holds    map[*consumer.Claim]*hold
	unlocks  error // of the queues that Leave could not free
}

var _ consumer.Requeuer = (*session)(nil)

// Connect implements [consumer.Broker].
func (b Broker) Connect(ctx context.Context, subscription consumer.Subscription) (consumer.Session, error) {
	b, err := b.rehearsed()
	if err := cmp.Or(err, b.mistakes()); err != nil {
		return nil, err
	}
	s := &session{
		broker: b, group: b.qualify(subscription.Group), retryTopic: b.qualify(retryPrefix + subscription.Group),
		topics: map[string]string{}, deadLetterTopics: map[string]string{},
		logger: subscription.Logger, cluster: newCluster(b), fatal: make(chan error, 1),
		shares: map[string]map[remoting.Queue]bool{}, queues: map[remoting.Queue]*queue{}, holds: map[*consumer.Claim]*hold{},
	}
	s.publisher = newPublisher(b, s.cluster)
	for topic, deadLetters := range subscription.Topics {
		s.topics[b.qualify(topic)], s.deadLetterTopics[topic] = topic, cmp.Or(deadLetters, deadLetterPrefix+subscription.Group)
	}
	s.ctx, s.end = context.WithCancel(context.Background())
	s.leaving, s.endLeaving = context.WithCancel(context.Background())
	if err := s.start(ctx); err != nil {
		s.end()
		s.endLeaving()
		s.cluster.Close()
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	return s, nil
}

func (s *session) start(ctx context.Context) (err error) {
	if err := s.prepare(ctx); err != nil {
		return err
	}
	if s.member, err = s.newMember(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("the client did not start within 30s"))
	defer cancel()
	started := guard.Go(s.member.Start)
	select {
	case err := <-started:
		return err
	case <-ctx.Done():
		go func() {
			if <-started == nil {
				_ = s.member.Shutdown()
			}
		}()
		return context.Cause(ctx)
	}
}

func (*session) System() string { return "rocketmq" }

func (s *session) Consume(assign func(consumer.Assignment) *consumer.Claim) error {
	s.mu.Lock()
	s.assign = assign
	s.reconcile()
	s.mu.Unlock()
	go s.nudge() // not among the tasks, since the client can hold it up
	select {
	case <-s.ctx.Done():
		return nil
	case err := <-s.fatal:
		return fmt.Errorf("rocketmq: %w", err)
	}
}

// fail makes Consume return with an error that retrying cannot mend.
func (s *session) fail(err error) {
	select {
	case s.fatal <- err:
	default:
	}
}

var errNotOwned = errors.New("the queue is no longer owned")

func (s *session) holdOf(claim *consumer.Claim) (*hold, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.holds[claim]; h != nil && h.held(time.Now()) {
		return h, nil
	}
	return nil, errNotOwned
}

func (s *session) Commit(ctx context.Context, commits []consumer.Commit) []error {
	verdicts := make([]error, len(commits))
	var all sync.WaitGroup
	for i, c := range commits {
		all.Go(func() {
			var h *hold
			if h, verdicts[i] = s.holdOf(c.Claim); h != nil {
				verdicts[i] = h.commitMarked(ctx, c.Position)
			}
		})
	}
	all.Wait()
	return verdicts
}

func (s *session) DeadLetter(ctx context.Context, m consumer.Message) error {
	m.Topic = s.deadLetterTopics[m.Topic]
	return s.publisher.Publish(ctx, m)
}

// delayLevels are the broker's defaults. Level 1 is the first.
var delayLevels = []time.Duration{
	time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 5 * time.Minute, 6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
}

func (s *session) Requeues(string) bool { return !s.broker.Broadcast }

func (s *session) Requeue(ctx context.Context, claim *consumer.Claim, m consumer.Message, delay time.Duration) error {
	level, _ := slices.BinarySearch(delayLevels, delay)
	if level == len(delayLevels) {
		return errors.ErrUnsupported
	}
	h, err := s.holdOf(claim)
	if err != nil {
		return err
	}
	return h.sendBack(ctx, m.Offset, level+1)
}

// Leave unlocks the queues, and then shuts the client down, which is how the other members learn of it.
func (s *session) Leave(ctx context.Context) error {
	const leaveTimeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	defer s.endLeaving()
	defer context.AfterFunc(ctx, s.endLeaving)()
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.tasks.Wait()
	s.cluster.Close()
	shutdown := guard.Go(s.member.Shutdown)
	select {
	case err := <-shutdown:
		return errors.Join(s.unlocks, err)
	case <-ctx.Done():
		return cmp.Or(s.unlocks, errors.New("the client did not shut down in time"))
	}
}
