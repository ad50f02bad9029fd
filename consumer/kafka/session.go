package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

// session is one member of a group. It sends the group protocol's requests
// itself, with sarama's encoders and assignors, because sarama.ConsumerGroup has
// no lease, cannot rejoin during a drain, and queues commits behind fetches and joins.
//
// join.go gets the assignment, claims.go acts on it, lease.go keeps it,
// watch.go renews it, and fetch.go feeds it.
type session struct {
	config       *sarama.Config
	group        string
	retryOf      map[string]string // the source of each retry topic that may exist
	durableRetry []string
	instanceID   *string // set for a static member
	eager        bool
	halt         bool
	logger       *slog.Logger
	cluster      *cluster
	deadLetters  *deadLetters
	fetcher      *fetcher

	joinLink, heartbeatLink, commitLink *link

	// ctx ends at Leave. A fatal error does not end it: the drain that follows still needs the lease.
	ctx     context.Context
	end     context.CancelFunc
	fatal   chan error
	tasks   sync.WaitGroup
	changed signal // wakes the membership loop

	born     time.Time
	leaseEnd atomic.Int64 // as a duration since born

	mu         sync.Mutex
	left       bool
	topics     []string // with the retry topics that exist; replaced, never changed
	memberID   string
	generation int32
	// mustJoin is set from learning of a rebalance until the next assignment arrives.
	mustJoin bool
	assigned map[partitionID]bool
	// reported is what the last join listed as owned.
	reported []partitionID
	// planned has the partitions that this member, as the leader, last shared out.
	planned map[string][]int32
	owned   map[partitionID]*partition
	// resets has the new start of partitions whose position was beyond the log.
	resets     map[partitionID]int64
	stableAt   time.Time
	leaseTimer *time.Timer
}

const (
	noGeneration = -1
	// commitTimeout is just above the broker's own offsets.commit.timeout.ms.
	commitTimeout = 6 * time.Second
	// leaveTimeout keeps a silent broker from spending the time of later phases.
	leaveTimeout = 2 * time.Second
)

var errLeft = errors.New("left the group")

// Connect implements [consumer.Broker].
func (b Broker) Connect(ctx context.Context, subscription consumer.Subscription) (consumer.Session, error) {
	config, err := b.config()
	if err != nil {
		return nil, err
	}
	group := config.Consumer.Group
	s := &session{
		config: config, group: subscription.Group, topics: slices.Sorted(maps.Keys(subscription.Topics)),
		retryOf: retryTopics(subscription), durableRetry: subscription.DurableRetry,
		eager: b.Rebalance == Eager || b.Rebalance == Both, halt: b.HaltOnOutOfRange,
		logger:  subscription.Logger,
		cluster: newCluster(config, b.Addrs, subscription.Group),
		// The broker may hold a join for the whole rebalance timeout.
		joinLink:      newLink(config, group.Rebalance.Timeout+5*time.Second),
		heartbeatLink: newLink(config, group.Session.Timeout/2),
		commitLink:    newLink(config, commitTimeout),
		changed:       newSignal(),
		fatal:         make(chan error, 1),
		born:          time.Now(),
		generation:    noGeneration, mustJoin: true,
		owned: map[partitionID]*partition{}, resets: map[partitionID]int64{},
	}
	if group.InstanceId != "" {
		s.instanceID = &group.InstanceId
	}
	s.fetcher = newFetcher(s)
	if s.deadLetters, err = prepareTopics(ctx, s.cluster, subscription); err != nil {
		s.cluster.link.close()
		return nil, fmt.Errorf("kafka: %w", err)
	}
	s.findRetryTopics(ctx)
	s.ctx, s.end = context.WithCancel(context.Background())
	return s, nil
}

var _ consumer.Requeuer = (*session)(nil)

func (*session) System() string { return "kafka" }

func (s *session) Consume(assign func(consumer.Assignment) *consumer.Claim) error {
	s.mu.Lock()
	if !s.left {
		s.tasks.Go(func() { s.keepMembership(assign) })
		s.tasks.Go(s.keepLease)
		s.tasks.Go(s.watchPartitions)
		s.tasks.Go(s.watchRetryTopics)
		s.tasks.Go(s.fetcher.route)
	}
	s.mu.Unlock()
	select {
	case <-s.ctx.Done():
		return nil
	case err := <-s.fatal:
		return fmt.Errorf("kafka: %w", err)
	}
}

// fail makes Consume return with an error that retrying cannot mend.
func (s *session) fail(err error) {
	select {
	case s.fatal <- err:
	default:
	}
}

func (s *session) DeadLetter(ctx context.Context, m consumer.Message) error {
	return s.deadLetters.write(ctx, m)
}

// Leave abandons a join under way and tells the coordinator on another
// connection, so it never waits for a rebalance or for a peer's drain.
func (s *session) Leave(ctx context.Context) error {
	s.mu.Lock()
	s.left = true
	s.loseAll(errLeft)
	s.mu.Unlock()
	s.end()
	s.tasks.Wait()
	if s.leaseTimer != nil {
		s.leaseTimer.Stop()
	}

	ctx, cancel := context.WithTimeoutCause(ctx, leaveTimeout, errNoAnswer)
	defer cancel()
	err := s.leaveGroup(ctx)
	for _, l := range []*link{s.joinLink, s.heartbeatLink, s.cluster.link} {
		l.close()
	}
	s.deadLetters.close()
	s.commitLink.close()
	return err
}

func (s *session) leaveGroup(ctx context.Context) error {
	if s.memberID == "" || s.instanceID != nil { // a static member keeps its partitions for its restart
		return nil
	}
	request := &sarama.LeaveGroupRequest{Version: 3, GroupId: s.group, Members: []sarama.MemberIdentity{{MemberId: s.memberID}}}
	for retry := new(retrier); ; {
		_, err := askCoordinator(ctx, s.cluster, s.heartbeatLink, (*sarama.Broker).LeaveGroup, request,
			func(r *sarama.LeaveGroupResponse) sarama.KError { return r.Err })
		if err == nil || errors.Is(err, sarama.ErrUnknownMemberId) {
			return nil
		}
		delay, _ := retry.failed()
		if wait.Sleep(ctx, delay); ctx.Err() != nil {
			return err
		}
	}
}
