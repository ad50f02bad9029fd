package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/lastcall/lastcall/consumer/kafka"
)

// emptyTimeout outlasts the session of a worker that had to be killed.
const emptyTimeout = 20 * time.Second

type kafkaEndpoint struct {
	Addr           string
	SessionTimeout time.Duration
}

func (e kafkaEndpoint) adapter() kafka.Broker {
	return kafka.Broker{Addrs: []string{e.Addr}, Configure: func(c *sarama.Config) {
		c.Consumer.Group.Session.Timeout = cmp.Or(e.SessionTimeout, c.Consumer.Group.Session.Timeout)
	}}
}

type kafkaBroker struct {
	kafkaEndpoint
	*kafka.Publisher
	name     string
	embedded *kfake.Cluster
	admin    sarama.ClusterAdmin
	// created is set once the topic may exist.
	created bool
}

// openKafka starts an embedded broker, on the loopback address, if config names none.
func openKafka(ctx context.Context, config Config, name string) (broker, error) {
	b := &kafkaBroker{kafkaEndpoint: kafkaEndpoint{config.Kafka, config.SessionTimeout}, name: name}
	if config.Kill && b.SessionTimeout == 0 {
		// A killed worker's partitions wait this long. Kafka allows no less than 6 s.
		b.SessionTimeout = map[bool]time.Duration{true: 3 * time.Second, false: 6 * time.Second}[b.Addr == ""]
	}
	if b.Addr == "" {
		var err error
		if b.embedded, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second)); err != nil {
			return nil, fmt.Errorf("starting the embedded broker: %w", err)
		}
		b.Addr = b.embedded.ListenAddrs()[0]
	}
	if err := b.connect(ctx); err != nil {
		return nil, errors.Join(err, b.close())
	}
	if err := b.createTopic(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("creating topic %s on %s: %w", b.name, b.Addr, err), b.close())
	}
	return b, nil
}

func (b *kafkaBroker) endpoint() endpoint { return endpoint{Kafka: &b.kafkaEndpoint} }

func (b *kafkaBroker) traits() traits {
	t := traits{
		where:     b.Addr,
		layout:    fmt.Sprintf("%d partitions", partitions),
		afterKill: fmt.Sprintf("its partitions wait for the %v session timeout", b.SessionTimeout),
	}
	if b.embedded != nil {
		t.where += " (embedded)"
	}
	return t
}

func (b *kafkaBroker) connect(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("no answer from %s in %v", b.Addr, answerTimeout))
	defer cancel()
	// The publisher goes first: it heeds ctx, and its errors name what is wrong.
	if b.Publisher, err = (kafka.Broker{Addrs: []string{b.Addr}}).NewPublisher(ctx); err != nil {
		return err
	}
	config := sarama.NewConfig()
	config.Metadata.AllowAutoTopicCreation = false
	config.Net.DialTimeout, config.Net.ReadTimeout, config.Net.WriteTimeout = answerTimeout, answerTimeout, answerTimeout
	b.admin, err = sarama.NewClusterAdmin([]string{b.Addr}, config)
	return err
}

// createTopic returns once every partition has a leader.
func (b *kafkaBroker) createTopic(ctx context.Context) error {
	const brokerDefault = -1
	err := b.admin.CreateTopic(b.name, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: brokerDefault}, false)
	_, refused := errors.AsType[*sarama.TopicError](err)
	b.created = !refused || errors.Is(err, sarama.ErrRequestTimedOut)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errors.New("its partitions have no leaders"))
	defer cancel()
	leaderless := func(p *sarama.PartitionMetadata) bool { return p.Leader < 0 }
	for {
		topics, err := b.admin.DescribeTopics([]string{b.name})
		if err != nil {
			return err
		}
		if len(topics) == 1 && len(topics[0].Partitions) == partitions && !slices.ContainsFunc(topics[0].Partitions, leaderless) {
			return nil
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

func (b *kafkaBroker) close() (err error) {
	if b.Publisher != nil {
		_ = b.Close() // an unconfirmed write to a doomed topic is no loss
	}
	if b.created && b.embedded == nil {
		err = errors.Join(b.deleteGroup(), b.deleteTopic(b.name), b.deleteTopic(b.name+".dlq"))
	}
	if b.admin != nil {
		b.admin.Close()
	}
	if b.embedded != nil {
		b.embedded.Close()
	}
	return err
}

func (b *kafkaBroker) deleteGroup() error {
	err := b.admin.DeleteConsumerGroup(b.name)
	for began := time.Now(); errors.Is(err, sarama.ErrNonEmptyGroup) && time.Since(began) < emptyTimeout; {
		time.Sleep(200 * time.Millisecond)
		err = b.admin.DeleteConsumerGroup(b.name)
	}
	if err != nil && !errors.Is(err, sarama.ErrGroupIDNotFound) {
		return fmt.Errorf("group %s is left on %s: %w", b.name, b.Addr, err)
	}
	return nil
}

func (b *kafkaBroker) deleteTopic(name string) error {
	if err := b.admin.DeleteTopic(name); err != nil && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return fmt.Errorf("topic %s is left on %s: %w", name, b.Addr, err)
	}
	return nil
}
