package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// partitionID names a partition.
type partitionID struct {
	topic     string
	partition int32
}

func (id partitionID) String() string { return fmt.Sprintf("%s/%d", id.topic, id.partition) }

// cluster finds brokers: any broker, a partition's leader, or the group's coordinator.
type cluster struct {
	config *sarama.Config
	group  string
	seeds  []string
	link   *link

	mu          sync.Mutex
	addrs       []string // the seeds and the brokers last seen, in the order to try
	coordinator string
}

func newCluster(config *sarama.Config, seeds []string, group string) *cluster {
	return &cluster{config: config, group: group, seeds: seeds, addrs: slices.Clone(seeds), link: newLink(config, config.Net.DialTimeout)}
}

// demote puts a broker that has failed last, so that the search for its successor does not wait for it.
func (c *cluster) demote(addr string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.addrs, addr); i >= 0 {
		c.addrs = append(slices.Delete(c.addrs, i, i+1), addr)
	}
}

// askAny tries each known broker once.
func askAny[Request, Response any](ctx context.Context, c *cluster, send func(*sarama.Broker, Request) (Response, error), request Request) (response Response, err error) {
	c.mu.Lock()
	addrs := slices.Clone(c.addrs)
	c.mu.Unlock()
	var errs []error
	for _, addr := range addrs {
		if response, err = call(ctx, c.link, addr, send, request); err == nil {
			return response, nil
		}
		c.demote(addr)
		if errs = append(errs, err); ctx.Err() != nil {
			break
		}
	}
	return response, errors.Join(errs...)
}

// layout is the cluster's answer about some topics.
type layout struct {
	topics     map[string]*sarama.TopicMetadata
	brokers    map[int32]string
	leaders    map[partitionID]leader // only the partitions that have one
	controller string
}

type leader struct {
	addr  string
	epoch int32
}

func (c *cluster) describe(ctx context.Context, topics []string) (layout, error) {
	request := sarama.NewMetadataRequest(c.config.Version, append([]string{}, topics...))
	request.IncludeTopicAuthorizedOperations = true
	response, err := askAny(ctx, c, (*sarama.Broker).GetMetadata, request)
	if err != nil {
		return layout{}, err
	}
	l := layout{topics: map[string]*sarama.TopicMetadata{}, brokers: map[int32]string{}, leaders: map[partitionID]leader{}}
	known := slices.Clone(c.seeds)
	for _, b := range response.Brokers {
		l.brokers[b.ID()] = b.Addr()
		known = append(known, b.Addr())
	}
	l.controller = l.brokers[response.ControllerID]
	for _, name := range topics {
		l.topics[name] = &sarama.TopicMetadata{Name: name, Err: sarama.ErrUnknownTopicOrPartition}
	}
	for _, t := range response.Topics {
		l.topics[t.Name] = t
		for _, p := range t.Partitions {
			if addr, ok := l.brokers[p.Leader]; ok {
				l.leaders[partitionID{t.Name, p.ID}] = leader{addr, p.LeaderEpoch}
			}
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.addrs = slices.DeleteFunc(c.addrs, func(addr string) bool { return !slices.Contains(known, addr) })
	for _, addr := range known {
		if !slices.Contains(c.addrs, addr) {
			c.addrs = append(c.addrs, addr)
		}
	}
	return l, nil
}

// partitions returns the partition numbers of those topics that exist.
func (c *cluster) partitions(ctx context.Context, topics []string) (map[string][]int32, error) {
	l, err := c.describe(ctx, topics)
	numbers := map[string][]int32{}
	for name, t := range l.topics {
		for _, p := range t.Partitions {
			numbers[name] = append(numbers[name], p.ID)
		}
		slices.Sort(numbers[name])
	}
	return numbers, err
}

// logOffsets returns the oldest or newest offset of each partition whose leader answers.
func (c *cluster) logOffsets(ctx context.Context, ids []partitionID, which int64) (map[partitionID]int64, error) {
	l, err := c.describe(ctx, topicsOf(ids))
	if err != nil {
		return nil, err
	}
	requests := map[string]*sarama.OffsetRequest{}
	for _, id := range ids {
		if leader, ok := l.leaders[id]; ok {
			if requests[leader.addr] == nil {
				requests[leader.addr] = sarama.NewOffsetRequest(c.config.Version)
			}
			requests[leader.addr].AddBlock(id.topic, id.partition, which, 1)
		}
	}
	offsets := map[partitionID]int64{}
	failure := error(sarama.ErrLeaderNotAvailable)
	link := newLink(c.config, c.config.Net.DialTimeout)
	defer link.close()
	for addr, request := range requests {
		response, err := call(ctx, link, addr, (*sarama.Broker).GetAvailableOffsets, request)
		if err != nil {
			failure = err
			continue
		}
		for topic, blocks := range response.Blocks {
			for partition, block := range blocks {
				if err := verdict(block.Err); err != nil {
					failure = err
				} else if block.Offset >= 0 {
					offsets[partitionID{topic, partition}] = block.Offset
				}
			}
		}
	}
	if len(offsets) < len(ids) {
		return offsets, failure
	}
	return offsets, nil
}

func (c *cluster) findCoordinator(ctx context.Context) (string, error) {
	c.mu.Lock()
	addr := c.coordinator
	c.mu.Unlock()
	if addr != "" {
		return addr, nil
	}
	response, err := askAny(ctx, c, (*sarama.Broker).FindCoordinator, &sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: c.group})
	if err == nil {
		err = verdict(response.Err)
	}
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.coordinator = response.Coordinator.Addr()
	return c.coordinator, nil
}

// askCoordinator returns the response with its error code, which code picks out, as the error.
func askCoordinator[Request, Response any](ctx context.Context, c *cluster, l *link, send func(*sarama.Broker, Request) (Response, error), request Request, code func(Response) sarama.KError) (response Response, err error) {
	addr, err := c.findCoordinator(ctx)
	if err != nil {
		return response, err
	}
	response, err = call(ctx, l, addr, send, request)
	moved := err != nil && ctx.Err() == nil
	if err == nil {
		err = verdict(code(response))
		moved = isAny(err, sarama.ErrNotCoordinatorForConsumer, sarama.ErrConsumerCoordinatorNotAvailable)
	}
	if moved {
		c.demote(addr)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.coordinator = ""
	}
	return response, err
}

func verdict(code sarama.KError) error {
	if code == sarama.ErrNoError {
		return nil
	}
	return code
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func topicsOf(ids []partitionID) []string {
	topics := make([]string, len(ids))
	for i, id := range ids {
		topics[i] = id.topic
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
