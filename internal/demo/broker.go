package demo

import (
	"context"
	"errors"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

const (
	partitions = 12
	// answerTimeout bounds connecting, and each administrative request.
	answerTimeout = 10 * time.Second
)

// broker is a cluster with a throw-away topic on it. All that a rig knows of
// Kafka or RocketMQ is behind this and [endpoint].
type broker interface {
	consumer.Publisher
	endpoint() endpoint
	traits() traits
	// close deletes what the rig made. Call it after the workers have exited.
	close() error
}

// traits is how brokers differ for those who watch a rig.
type traits struct {
	// where, layout and afterKill are phrases for the display.
	where, layout, afterKill string
	// stall is how long a part of the topic may rightly have no consumer, beyond a rig's usual waits.
	stall time.Duration
}

// openBroker creates a topic. name is also that of the group.
func openBroker(ctx context.Context, config Config, name string) (broker, error) {
	switch {
	case config.RocketMQ == "":
		return openKafka(ctx, config, name)
	case config.Kafka == "":
		return openRocketMQ(ctx, config, name)
	}
	return nil, errors.New("choose Kafka or RocketMQ, not both")
}

// endpoint tells a worker how to reach the broker. One of its fields is set.
type endpoint struct {
	Kafka    *kafkaEndpoint
	RocketMQ *rocketMQEndpoint
}

// adapter returns nil if no field is set.
func (e endpoint) adapter() consumer.Broker {
	switch {
	case e.Kafka != nil:
		return e.Kafka.adapter()
	case e.RocketMQ != nil:
		return e.RocketMQ.adapter()
	}
	return nil
}
