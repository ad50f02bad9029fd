package kafka

import (
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/internal/wait"
)

// watchPartitions starts a rebalance when a partition has been left without an
// owner. It ignores outages, which are reported elsewhere.
func (s *session) watchPartitions() {
	every := s.config.Metadata.RefreshFrequency
	for wait.Sleep(s.ctx, every); s.ctx.Err() == nil; wait.Sleep(s.ctx, every) {
		s.mu.Lock()
		topics, planned, generation, joining := s.topics, s.planned, s.generation, s.mustJoin
		s.mu.Unlock()
		var stale bool
		switch {
		case joining:
		case planned != nil:
			stale = s.partitionsChanged(planned)
		case s.instanceID != nil:
			stale = s.partitionStranded(topics)
		}
		s.mu.Lock()
		if stale && generation == s.generation {
			s.rejoin()
		}
		s.mu.Unlock()
	}
}

// partitionsChanged is the leader's check that its plan still covers the group's topics.
func (s *session) partitionsChanged(planned map[string][]int32) bool {
	existing, _ := s.cluster.partitions(s.ctx, slices.Collect(maps.Keys(planned)))
	for topic, partitions := range existing {
		if len(partitions) != len(planned[topic]) {
			return true
		}
	}
	return false
}

// partitionStranded is a static member's check, since it restarts without a
// rebalance. It is not told if it leads the group, and its predecessor may have
// ended before the join that passes a revoked partition on.
func (s *session) partitionStranded(topics []string) bool {
	existing, err := s.cluster.partitions(s.ctx, topics)
	if err != nil {
		return false
	}
	link := newLink(s.config, s.config.Net.DialTimeout)
	defer link.close()
	response, err := askCoordinator(s.ctx, s.cluster, link, (*sarama.Broker).DescribeGroups,
		&sarama.DescribeGroupsRequest{Version: 4, Groups: []string{s.group}},
		func(*sarama.DescribeGroupsResponse) sarama.KError { return sarama.ErrNoError })
	if err != nil || len(response.Groups) != 1 || response.Groups[0].State != "Stable" {
		return false
	}
	for _, member := range response.Groups[0].Members {
		assignment, err := member.GetMemberAssignment()
		if err != nil {
			return false
		}
		if assignment == nil {
			continue
		}
		for topic, assigned := range assignment.Topics {
			existing[topic] = slices.DeleteFunc(existing[topic], func(p int32) bool { return slices.Contains(assigned, p) })
		}
	}
	return slices.ContainsFunc(topics, func(topic string) bool { return len(existing[topic]) > 0 })
}
