package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/wait"
)

// emptyTimeout outlasts the session of a worker that had to be killed.
const emptyTimeout = 20 * time.Second

type kafkaBroker struct {
	consumer.PublishCloser
	name           string
	addrs          []string
	sessionTimeout time.Duration
	embedded       *kfake.Cluster
	admin          sarama.ClusterAdmin
	// groups and topics are those that may exist.
	groups, topics []string
}

// openKafka starts an embedded broker, on the loopback address, if cluster is nil.
func openKafka(ctx context.Context, cluster *kafka.Broker, config Config, name string) (broker, error) {
	b := &kafkaBroker{name: name, sessionTimeout: config.SessionTimeout}
	if config.Kill && b.sessionTimeout == 0 {
		// A killed worker's partitions wait this long. Kafka allows no less than 6 s.
		b.sessionTimeout = map[bool]time.Duration{true: 3 * time.Second, false: 6 * time.Second}[cluster == nil]
	}
	if cluster == nil {
		var err error
		if b.embedded, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second)); err != nil {
			return nil, fmt.Errorf("starting the embedded broker: %w", err)
		}
		cluster = &kafka.Broker{Addrs: b.embedded.ListenAddrs()}
	}
	b.addrs = cluster.Addrs
	if err := b.connect(ctx, *cluster); err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

func (b *kafkaBroker) where() string { return strings.Join(b.addrs, ",") }

func (b *kafkaBroker) traits() traits {
	t := traits{
		system: drill.Kafka, addrs: b.addrs, patience: b.sessionTimeout,
		where:     b.where(),
		layout:    fmt.Sprintf("%d partitions", partitions),
		afterKill: fmt.Sprintf("its partitions wait for the %v session timeout", b.sessionTimeout),
	}
	if b.embedded != nil {
		t.where += " (embedded)"
	}
	return t
}

func (b *kafkaBroker) connect(ctx context.Context, cluster kafka.Broker) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("no answer from %s in %v", b.where(), answerTimeout))
	defer cancel()
	config, configure := sarama.NewConfig(), cluster.Configure
	cluster.Configure = func(c *sarama.Config) {
		if configure != nil {
			configure(c)
		}
		config.Net = c.Net // with its TLS and SASL
	}
	// The publisher goes first: it heeds ctx, and its errors name what is wrong.
	if b.PublishCloser, err = cluster.NewPublisher(ctx); err != nil {
		return err
	}
	config.Metadata.AllowAutoTopicCreation = false
	config.Net.DialTimeout, config.Net.ReadTimeout, config.Net.WriteTimeout = answerTimeout, answerTimeout, answerTimeout
	b.admin, err = sarama.NewClusterAdmin(b.addrs, config)
	return err
}

// create returns once every partition has a leader.
func (b *kafkaBroker) create(ctx context.Context, group, topic string) error {
	const brokerDefault = -1
	err := b.admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: brokerDefault}, false)
	if _, refused := errors.AsType[*sarama.TopicError](err); !refused || errors.Is(err, sarama.ErrRequestTimedOut) {
		b.groups, b.topics = append(b.groups, group), append(b.topics, topic, topic+".dlq")
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errors.New("its partitions have no leaders"))
	defer cancel()
	leaderless := func(p *sarama.PartitionMetadata) bool { return p.Leader < 0 }
	for {
		topics, err := b.admin.DescribeTopics([]string{topic})
		if err != nil {
			return err
		}
		if len(topics) == 1 && len(topics[0].Partitions) == partitions && !slices.ContainsFunc(topics[0].Partitions, leaderless) {
			return nil
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (b *kafkaBroker) close() (err error) {
	if b.PublishCloser != nil {
		_ = b.Close() // an unconfirmed write to a doomed topic is no loss
	}
	if len(b.topics) > 0 && b.embedded == nil {
		err = b.deleteAll()
	}
	if b.admin != nil {
		b.admin.Close()
	}
	if b.embedded != nil {
		b.embedded.Close()
	}
	return err
}

func (b *kafkaBroker) deleteAll() error {
	var errs []error
	for _, group := range slices.Compact(slices.Sorted(slices.Values(b.groups))) {
		errs = append(errs, b.deleteGroup(group))
	}
	all, err := b.admin.DescribeTopics(nil) // workers make retry topics
	if err != nil {
		errs = append(errs, fmt.Errorf("retry topics named %s-* may be left on %s: %w", b.name, b.where(), err))
	}
	for _, t := range all {
		if strings.HasPrefix(t.Name, b.name+"-") && !slices.Contains(b.topics, t.Name) {
			b.topics = append(b.topics, t.Name)
		}
	}
	for _, topic := range b.topics {
		errs = append(errs, b.deleteTopic(topic))
	}
	return errors.Join(errs...)
}

func (b *kafkaBroker) deleteGroup(name string) error {
	err := b.admin.DeleteConsumerGroup(name)
	for began := time.Now(); errors.Is(err, sarama.ErrNonEmptyGroup) && time.Since(began) < emptyTimeout; {
		time.Sleep(200 * time.Millisecond)
		err = b.admin.DeleteConsumerGroup(name)
	}
	if err != nil && !errors.Is(err, sarama.ErrGroupIDNotFound) {
		return fmt.Errorf("group %s is left on %s: %w", name, b.where(), err)
	}
	return nil
}

func (b *kafkaBroker) deleteTopic(name string) error {
	if err := b.admin.DeleteTopic(name); err != nil && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return fmt.Errorf("topic %s is left on %s: %w", name, b.where(), err)
	}
	return nil
}
