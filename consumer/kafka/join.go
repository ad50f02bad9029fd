package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

// errJoinAgain is a usual step of the protocol, which needs no pause.
var errJoinAgain = errors.New("the coordinator asks for another join")

// keepMembership joins whenever the group asks for it, and brings the owned
// partitions in line with the assignment. A cooperative member rejoins while
// revoked partitions still drain, listing them as owned: they stay with it until
// they are committed, and the rest of the group does not wait for them.
func (s *session) keepMembership(assign func(consumer.Assignment) *consumer.Claim) {
	for retry := new(retrier); s.ctx.Err() == nil; {
		var err error
		if s.readyToJoin() {
			err = s.join()
		}
		if err == nil {
			err = s.reconcile(assign)
		}
		switch {
		case s.ctx.Err() != nil:
		case err == nil:
			retry.succeeded()
			s.changed.wait(s.ctx, time.Hour)
		case errors.Is(err, errJoinAgain):
		case s.explainFatal(err) != nil:
			s.fail(s.explainFatal(err))
			return
		default:
			delay, report := retry.failed()
			if report {
				s.logger.Warn("cannot join the group or start its partitions; retrying", "error", err)
			}
			wait.Sleep(s.ctx, delay)
		}
	}
}

func (s *session) explainFatal(err error) error {
	var advice string
	switch {
	case errors.Is(err, sarama.ErrInconsistentGroupProtocol) && s.eager:
		advice = "its members share no assignor with this one; if they are cooperative, set Broker.Rebalance to Cooperative or Both"
	case errors.Is(err, sarama.ErrInconsistentGroupProtocol):
		advice = "its members do not rebalance cooperatively; set Broker.Rebalance to Eager, or to Both to migrate the group"
	case errors.Is(err, sarama.ErrInvalidSessionTimeout):
		advice = fmt.Sprintf("the broker does not allow a Consumer.Group.Session.Timeout of %v", s.config.Consumer.Group.Session.Timeout)
	case errors.Is(err, sarama.ErrFencedInstancedId):
		advice = fmt.Sprintf("another member has taken the InstanceId %q", s.config.Consumer.Group.InstanceId)
	case isAny(err, sarama.ErrGroupAuthorizationFailed, sarama.ErrTopicAuthorizationFailed):
		advice = "this user needs Read on the group and its topics"
	case isAny(err, sarama.ErrInvalidGroupId, sarama.ErrGroupMaxSizeReached, sarama.ErrUnsupportedVersion):
		advice = "the broker refuses the member"
	default:
		return nil
	}
	return fmt.Errorf("group %q: %s: %w", s.group, advice, err)
}

// readyToJoin reports whether to join now. An eager member first drains everything.
func (s *session) readyToJoin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The leader withholds a partition until its last owner joins without it.
	s.mustJoin = s.mustJoin || slices.ContainsFunc(s.reported, func(id partitionID) bool { return !s.assigned[id] && s.owned[id] == nil })
	if s.mustJoin && s.eager {
		s.assigned = nil
		return len(s.owned) == 0
	}
	return s.mustJoin
}

func (s *session) join() error {
	request, topics, err := s.joinRequest()
	if err != nil {
		return err
	}
	joined, err := askCoordinator(s.ctx, s.cluster, s.joinLink, (*sarama.Broker).JoinGroup, request,
		func(r *sarama.JoinGroupResponse) sarama.KError { return r.Err })
	s.mu.Lock()
	switch {
	case err == nil:
		// Commits and heartbeats need the new generation at once, even if the sync fails.
		s.memberID, s.generation = joined.MemberId, joined.GenerationId
	case errors.Is(err, sarama.ErrMemberIdRequired):
		s.memberID, err = joined.MemberId, errJoinAgain
	default:
		s.heed(request.MemberId, err)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.sync(joined, topics)
}

func (s *session) joinRequest() (_ *sarama.JoinGroupRequest, topics []string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	group := s.config.Consumer.Group
	request := &sarama.JoinGroupRequest{
		Version: 5, GroupId: s.group, MemberId: s.memberID, GroupInstanceId: s.instanceID, ProtocolType: "consumer",
		SessionTimeout:   int32(group.Session.Timeout.Milliseconds()),
		RebalanceTimeout: int32(group.Rebalance.Timeout.Milliseconds()),
	}
	clear(s.resets) // another member may reset and consume those partitions before they come back
	s.reported = slices.Collect(maps.Keys(s.owned))
	var owned []*sarama.OwnedPartition
	for topic, partitions := range byTopic(s.reported) {
		owned = append(owned, &sarama.OwnedPartition{Topic: topic, Partitions: partitions})
	}
	for _, strategy := range group.Rebalance.GroupStrategies {
		metadata := &sarama.ConsumerGroupMemberMetadata{Version: 2, Topics: s.topics, OwnedPartitions: owned, GenerationID: s.generation}
		// Older Java leaders read the generation from the cooperative assignor's own data.
		if stateful, ok := strategy.(interface {
			sarama.OnAssignmentBalanceStrategy
			sarama.SubscriptionUserDataBalanceStrategy
		}); ok {
			stateful.OnAssignment(&sarama.ConsumerGroupMemberAssignment{}, s.generation)
			var err error
			if metadata.UserData, err = stateful.SubscriptionUserData(s.topics); err != nil {
				return nil, nil, err
			}
		}
		if err := request.AddGroupProtocolMetadata(strategy.Name(), metadata); err != nil {
			return nil, nil, err
		}
	}
	return request, s.topics, nil
}

func (s *session) sync(joined *sarama.JoinGroupResponse, subscribed []string) error {
	request := &sarama.SyncGroupRequest{Version: 3, GroupId: s.group, MemberId: joined.MemberId, GenerationId: joined.GenerationId, GroupInstanceId: s.instanceID}
	var planned map[string][]int32
	var err error
	if joined.LeaderId == joined.MemberId {
		if planned, err = s.plan(joined, request); err != nil {
			return err
		}
	}
	sent := time.Now()
	synced, err := askCoordinator(s.ctx, s.cluster, s.joinLink, (*sarama.Broker).SyncGroup, request,
		func(r *sarama.SyncGroupResponse) sarama.KError { return r.Err })
	assignment := &sarama.ConsumerGroupMemberAssignment{}
	if err == nil && len(synced.MemberAssignment) > 0 {
		assignment, err = synced.GetMemberAssignment()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.heed(joined.MemberId, err)
	switch {
	case errors.Is(err, sarama.ErrRebalanceInProgress), err == nil && s.memberID != joined.MemberId:
		return errJoinAgain
	case err != nil:
		return err
	}
	s.renewLease(sent, true)
	s.mustJoin, s.planned, s.assigned = len(subscribed) != len(s.topics), planned, map[partitionID]bool{}
	for topic, partitions := range assignment.Topics {
		for _, p := range partitions {
			s.assigned[partitionID{topic, p}] = slices.Contains(s.topics, topic)
		}
	}
	s.changed.raise() // a partition may have finished draining meanwhile
	s.logger.Info("rebalanced", "generation", joined.GenerationId, "partitions", len(s.assigned))
	return nil
}

// plan shares the group's partitions out, as its leader, and returns them.
func (s *session) plan(joined *sarama.JoinGroupResponse, request *sarama.SyncGroupRequest) (map[string][]int32, error) {
	strategies := s.config.Consumer.Group.Rebalance.GroupStrategies
	i := slices.IndexFunc(strategies, func(s sarama.BalanceStrategy) bool { return s.Name() == joined.GroupProtocol })
	if i < 0 {
		return nil, sarama.ErrInconsistentGroupProtocol
	}
	members, err := joined.GetMembers()
	if err != nil {
		return nil, err
	}
	planned := map[string][]int32{}
	for _, m := range members {
		for _, topic := range m.Topics {
			planned[topic] = nil
		}
	}
	existing, err := s.cluster.partitions(s.ctx, slices.Collect(maps.Keys(planned)))
	if err != nil {
		return nil, err
	}
	maps.Copy(planned, existing)
	plan, err := strategies[i].Plan(maps.Clone(members), existing)
	if err != nil {
		return nil, err
	}
	for id := range members {
		assignment := &sarama.ConsumerGroupMemberAssignment{Topics: plan[id]}
		if assignment.UserData, err = strategies[i].AssignmentData(id, plan[id], joined.GenerationId); err != nil {
			return nil, err
		}
		if err := request.AddGroupAssignmentMember(id, assignment); err != nil {
			return nil, err
		}
	}
	return planned, nil
}

func (s *session) rejoin() {
	s.mustJoin = true
	s.changed.raise()
}

func byTopic(ids []partitionID) map[string][]int32 {
	topics := map[string][]int32{}
	for _, id := range ids {
		topics[id.topic] = append(topics[id.topic], id.partition)
	}
	return topics
}
