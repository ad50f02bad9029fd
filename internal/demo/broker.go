package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
)

const (
	partitions = 12
	// answerTimeout bounds connecting, and each administrative request.
	answerTimeout = 10 * time.Second
)

// broker is a cluster with throw-away topics on it. All that a rig knows of Kafka or RocketMQ is behind this.
type broker interface {
	consumer.Publisher
	// create makes a topic, and notes the group that will consume it.
	create(ctx context.Context, group, topic string) error
	traits() traits
	// close deletes what the rig and its workers made. Call it after they have exited.
	close() error
}

// traits is how brokers differ for a rig's workers, and for those who watch it.
type traits struct {
	system string
	addrs  []string
	// patience is how long the group waits for a killed worker, or zero for the adapter's default.
	patience time.Duration
	// where, layout and afterKill are phrases for the display.
	where, layout, afterKill string
	// stall is how long a part of the topic may rightly have no consumer, beyond a rig's usual waits.
	stall time.Duration
}

// openBroker connects. name begins the names of all that it may delete.
func openBroker(ctx context.Context, config Config, name string) (broker, error) {
	switch b := config.Broker.(type) {
	case nil:
		return openKafka(ctx, nil, config, name)
	case kafka.Broker:
		return openKafka(ctx, &b, config, name)
	case rocketmq.Broker:
		return openRocketMQ(ctx, b)
	}
	return nil, fmt.Errorf("cannot create topics on a %T", config.Broker)
}
