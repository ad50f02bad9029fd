package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/lastcall/lastcall/consumer/kafka"
)

const (
	partitions = 12
	// answerTimeout bounds connecting, and each administrative request.
	answerTimeout = 10 * time.Second
	// emptyTimeout outlasts the session of a worker that had to be killed.
	emptyTimeout = 20 * time.Second
)

// broker is a Kafka broker with a throw-away topic on it.
type broker struct {
	addr string
	// name is that of both the topic and the group.
	name      string
	embedded  *kfake.Cluster
	publisher *kafka.Publisher
	admin     sarama.ClusterAdmin
	// created is set once the topic may exist.
	created bool
}

// openBroker starts an embedded broker, on the loopback address, if addr is empty.
func openBroker(ctx context.Context, addr string) (*broker, error) {
	b := &broker{addr: addr, name: "lastcall-demo-" + strings.ToLower(rand.Text()[:10])}
	if addr == "" {
		var err error
		if b.embedded, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second)); err != nil {
			return nil, fmt.Errorf("starting the embedded broker: %w", err)
		}
		b.addr = b.embedded.ListenAddrs()[0]
	}
	if err := b.connect(ctx); err != nil {
		return nil, errors.Join(err, b.close())
	}
	if err := b.createTopic(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("creating topic %s on %s: %w", b.name, b.addr, err), b.close())
	}
	return b, nil
}

func (b *broker) connect(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("no answer from %s in %v", b.addr, answerTimeout))
	defer cancel()
	// The publisher goes first: it heeds ctx, and its errors name what is wrong.
	if b.publisher, err = (kafka.Broker{Addrs: []string{b.addr}}).NewPublisher(ctx); err != nil {
		return err
	}
	config := sarama.NewConfig()
	config.Metadata.AllowAutoTopicCreation = false
	config.Net.DialTimeout, config.Net.ReadTimeout, config.Net.WriteTimeout = answerTimeout, answerTimeout, answerTimeout
	b.admin, err = sarama.NewClusterAdmin([]string{b.addr}, config)
	return err
}

// createTopic returns once every partition has a leader.
func (b *broker) createTopic(ctx context.Context) error {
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

// close deletes what the rig made on a real broker. Call it after the workers have exited.
func (b *broker) close() (err error) {
	if b.publisher != nil {
		_ = b.publisher.Close() // an unconfirmed write to a doomed topic is no loss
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

func (b *broker) deleteGroup() error {
	err := b.admin.DeleteConsumerGroup(b.name)
	for began := time.Now(); errors.Is(err, sarama.ErrNonEmptyGroup) && time.Since(began) < emptyTimeout; {
		time.Sleep(200 * time.Millisecond)
		err = b.admin.DeleteConsumerGroup(b.name)
	}
	if err != nil && !errors.Is(err, sarama.ErrGroupIDNotFound) {
		return fmt.Errorf("group %s is left on %s: %w", b.name, b.addr, err)
	}
	return nil
}

func (b *broker) deleteTopic(name string) error {
	if err := b.admin.DeleteTopic(name); err != nil && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return fmt.Errorf("topic %s is left on %s: %w", name, b.addr, err)
	}
	return nil
}
