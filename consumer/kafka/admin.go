package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/wait"
)

// admin reads topics and offsets from outside any group. replay.go has its writes.
type admin struct {
	*cluster
	reads   *link
	leaders map[partitionID]leader
	writer  *deadLetters // nil until the first write, so that reading needs no permission to write
	ensured map[string]bool
}

// Admin connects the lastcall command. Other programs have no use for it.
func (b Broker) Admin(ctx context.Context) (operator.Admin, error) {
	c, err := b.connect(ctx, "")
	if err != nil {
		return nil, err
	}
	return &admin{cluster: c, reads: newLink(c.config, c.config.Net.ReadTimeout), ensured: map[string]bool{}}, nil
}

func (a *admin) Close() {
	if a.writer != nil {
		a.writer.close()
	}
	a.reads.close()
	a.link.close()
}

// outlast repeats try for up to 10 s while a leader or a coordinator may be moving.
func outlast(ctx context.Context, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		moving := mayPass(err) || isAny(err, sarama.ErrNotCoordinatorForConsumer, sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch, sarama.ErrOffsetNotAvailable)
		if err == nil || !moving || time.Since(began) > 10*time.Second || !wait.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

func (a *admin) Positions(ctx context.Context, group string) (positions []operator.Position, _ error) {
	c := newCluster(a.config, a.seeds, group)
	defer c.link.close()
	var stored *sarama.OffsetFetchResponse
	err := outlast(ctx, func() (err error) {
		const allTopicsVersion = 5
		stored, err = askCoordinator(ctx, c, a.reads, (*sarama.Broker).FetchOffset,
			&sarama.OffsetFetchRequest{Version: allTopicsVersion, ConsumerGroup: group}, (*sarama.OffsetFetchResponse).GroupError)
		return err
	})
	if errors.Is(err, sarama.ErrGroupIDNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, topic := range slices.Sorted(maps.Keys(stored.Blocks)) {
		partitions, err := a.Partitions(ctx, topic)
		if err != nil && !errors.Is(err, operator.ErrNoTopic) {
			return nil, fmt.Errorf("topic %q: %w", topic, err)
		}
		for number, p := range partitions {
			position := operator.Position{Partition: p}
			if block := stored.GetBlock(topic, int32(number)); block != nil && block.Err != sarama.ErrNoError {
				return nil, fmt.Errorf("topic %q: %w", topic, block.Err)
			} else if block != nil && block.Offset >= 0 {
				position.Committed = &block.Offset
			}
			positions = append(positions, position)
		}
	}
	return positions, nil
}

func (a *admin) Partitions(ctx context.Context, topic string) (partitions []operator.Partition, _ error) {
	var ids []partitionID
	var oldest, end map[partitionID]int64
	err := outlast(ctx, func() error {
		l, err := a.describe(ctx, []string{topic})
		if err == nil {
			err = usable(l.topics[topic], sarama.AclOperationDescribe)
		}
		if err != nil {
			return err
		}
		ids = nil
		for number := range int32(len(l.topics[topic].Partitions)) {
			ids = append(ids, partitionID{topic, number})
		}
		if oldest, err = a.logOffsets(ctx, ids, sarama.OffsetOldest); err == nil {
			end, err = a.logOffsets(ctx, ids, sarama.OffsetNewest)
		}
		return err
	})
	if isAny(err, errNoTopic, sarama.ErrInvalidTopic) {
		return nil, operator.ErrNoTopic
	} else if err != nil {
		return nil, err
	}
	for _, id := range ids {
		partitions = append(partitions, operator.Partition{Topic: topic, Name: strconv.Itoa(int(id.partition)), Oldest: oldest[id], End: end[id]})
	}
	return partitions, nil
}

func (a *admin) Read(ctx context.Context, p operator.Partition, offset int64) (messages []consumer.Message, next int64, _ error) {
	id := partitionID{p.Topic, int32(number(p.Name, -1))}
	err := outlast(ctx, func() error {
		block, err := a.fetch(ctx, id, offset)
		if errors.Is(err, sarama.ErrOffsetOutOfRange) { // retention has overtaken the reader
			if oldest, _ := a.logOffsets(ctx, []partitionID{id}, sarama.OffsetOldest); oldest[id] > offset {
				next = oldest[id]
				return nil
			}
		}
		if err != nil {
			a.leaders = nil
			return err
		}
		if messages, next = new(decoder).decode(id, block, offset); next == offset {
			return fmt.Errorf("nothing can be read at offset %d; a transaction may be open there", offset)
		}
		return nil
	})
	return messages, next, err
}

func (a *admin) fetch(ctx context.Context, id partitionID, offset int64) (*sarama.FetchResponseBlock, error) {
	if _, known := a.leaders[id]; !known {
		l, err := a.describe(ctx, []string{id.topic})
		if err != nil {
			return nil, err
		}
		a.leaders = l.leaders
	}
	leader, known := a.leaders[id]
	if !known {
		return nil, sarama.ErrLeaderNotAvailable
	}
	const size = 1 << 20 // a larger first batch comes whole all the same
	request := &sarama.FetchRequest{Version: 11, Isolation: sarama.ReadCommitted, SessionEpoch: -1, MaxBytes: size}
	request.AddBlock(id.topic, id.partition, offset, size, leader.epoch)
	response, err := call(ctx, a.reads, leader.addr, (*sarama.Broker).Fetch, request)
	if err != nil {
		return nil, err
	}
	block := response.GetBlock(id.topic, id.partition)
	if block == nil {
		return nil, errors.New("a quota throttles this client")
	}
	return block, verdict(block.Err)
}

func (*admin) DeadLetterTopic(of operator.Target) string {
	if of.Topic == "" {
		return ""
	}
	return of.Topic + ".dlq"
}
