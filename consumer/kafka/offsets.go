package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

// partitionsPerCommit keeps a request with full metadata inside the 1 MiB that
// the coordinator writes as one batch.
const partitionsPerCommit = 200

var errNotOwned = errors.New("the partition is no longer owned")

func (s *session) Commit(ctx context.Context, commits []consumer.Commit) []error {
	ctx, release := wait.Either(ctx, s.ctx) // a revoke's commit must not hold up Leave
	defer release()
	verdicts := make([]error, 0, len(commits))
	for chunk := range slices.Chunk(commits, partitionsPerCommit) {
		verdicts = append(verdicts, s.commit(ctx, chunk)...)
	}
	return verdicts
}

func (s *session) commit(ctx context.Context, commits []consumer.Commit) []error {
	verdicts := make([]error, len(commits))
	request := sarama.NewOffsetCommitRequest(s.config, s.group)
	// The broker checks only member and generation, so ownership is checked
	// here, at the instant at which they are read.
	s.mu.Lock()
	request.ConsumerID, request.ConsumerGroupGeneration, request.GroupInstanceId = s.memberID, s.generation, s.instanceID
	for i, c := range commits {
		if !s.mayCommit(c) {
			verdicts[i] = errNotOwned
			continue
		}
		const unknownEpoch = -1
		request.AddBlockWithLeaderEpoch(c.Topic, c.Partition, c.Position.Offset, unknownEpoch, 0, c.Position.Text())
	}
	s.mu.Unlock()
	if !slices.Contains(verdicts, nil) {
		return verdicts
	}

	response, err := askCoordinator(ctx, s.cluster, s.commitLink, (*sarama.Broker).CommitOffset, request, anyRefusal)
	s.mu.Lock()
	s.heed(request.ConsumerID, err)
	s.mu.Unlock()
	for i, c := range commits {
		switch {
		case verdicts[i] != nil:
		case response == nil:
			verdicts[i] = err
		default:
			verdicts[i] = commitVerdict(response, c)
		}
	}
	return verdicts
}

// mayCommit covers a claim's commit, and the first position of a partition that has no claim yet.
func (s *session) mayCommit(c consumer.Commit) bool {
	id := partitionID{c.Topic, c.Partition}
	if s.generation == noGeneration || !s.leaseHeld(time.Now()) {
		return false
	}
	if p := s.owned[id]; p != nil {
		return p.claim == c.Claim
	}
	return c.Claim == nil && s.assigned[id]
}

func anyRefusal(response *sarama.OffsetCommitResponse) sarama.KError {
	for _, partitions := range response.Errors {
		for _, code := range partitions {
			if code != sarama.ErrNoError {
				return code
			}
		}
	}
	return sarama.ErrNoError
}

func commitVerdict(response *sarama.OffsetCommitResponse, c consumer.Commit) error {
	code, answered := response.Errors[c.Topic][c.Partition]
	switch {
	case !answered:
		return sarama.ErrIncompleteResponse
	case code == sarama.ErrOffsetMetadataTooLarge:
		return fmt.Errorf("commit metadata is %w; set its offset.metadata.max.bytes to at least %d", consumer.ErrTooLarge, ack.MaxMetadata)
	}
	return verdict(code)
}

// storedPositions returns the committed position of each partition that has one.
func (s *session) storedPositions(ids []partitionID) (map[partitionID]ack.Position, error) {
	response, err := askCoordinator(s.ctx, s.cluster, s.joinLink, (*sarama.Broker).FetchOffset,
		sarama.NewOffsetFetchRequest(s.config.Version, s.group, byTopic(ids)), (*sarama.OffsetFetchResponse).GroupError)
	if err != nil {
		return nil, err
	}
	stored := map[partitionID]ack.Position{}
	for _, id := range ids {
		switch block := response.GetBlock(id.topic, id.partition); {
		case block == nil:
			return nil, sarama.ErrIncompleteResponse
		case block.Err != sarama.ErrNoError:
			return nil, fmt.Errorf("reading the offset of %v: %w", id, block.Err)
		case block.Offset >= 0:
			stored[id] = ack.ParsePosition(block.Offset, block.Metadata)
		}
	}
	return stored, nil
}
