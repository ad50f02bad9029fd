package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	watermillkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
)

// errBackOff is the only error that handlers return. It asks for a back-off that
// outlasts the trial, so the peers, which have none, just wait for the stop.
var errBackOff = ack.RetryAfter(time.Hour, errors.New("this key is stuck on purpose"))

type subscription struct {
	addr, topic, group string
	moreTopics         []string
	handle             func(value []byte) error
}

func (s subscription) topics() []string { return append([]string{s.topic}, s.moreTopics...) }

// consumeFunc handles messages until ctx ends. It returns once it has committed
// and left the group.
type consumeFunc func(ctx context.Context, s subscription) error

// consumerContenders puts lastcall and its peers through the same measurement.
func consumerContenders(concurrency int, measure func(context.Context, *env, consumeFunc) (sample, error)) []contender {
	enter := func(name string, consume consumeFunc, settings string) contender {
		return contender{name, settings, func(ctx context.Context, e *env) (sample, error) { return measure(ctx, e, consume) }}
	}
	return []contender{
		enter("lastcall", consumeLastcall(kafkaAt, concurrency),
			fmt.Sprintf("concurrency %d; otherwise the defaults, which include key order.", concurrency)),
		enter("sarama", consumeSarama(peerConfig),
			fmt.Sprintf("%s, a bare ConsumerGroup loop that marks each message; one at a time in each partition. %s",
				moduleVersion("github.com/IBM/sarama"), peerSettings)),
		enter("watermill", consumeWatermill,
			fmt.Sprintf("%s with watermill-kafka %s, through a Router with no middleware, logger or tracing; "+
				"one at a time in each partition. The same sarama and settings as the bare loop: %s",
				moduleVersion("github.com/ThreeDotsLabs/watermill"),
				moduleVersion("github.com/ThreeDotsLabs/watermill-kafka/v3"), peerSettings)),
	}
}

func kafkaAt(addr string) consumer.Broker { return kafka.Broker{Addrs: []string{addr}} }

func consumeLastcall(brokerAt func(addr string) consumer.Broker, concurrency int) consumeFunc {
	return func(ctx context.Context, s subscription) error {
		return runLastcall(ctx, brokerAt(s.addr), s, consumer.Topic{
			Concurrency: concurrency,
			Handler:     func(_ context.Context, m *consumer.Message) error { return s.handle(m.Value) },
		})
	}
}

// runLastcall takes the topic's name from s.
func runLastcall(ctx context.Context, broker consumer.Broker, s subscription, topic consumer.Topic) error {
	var topics []consumer.Topic
	for _, topic.Name = range s.topics() {
		topics = append(topics, topic)
	}
	c, err := consumer.New(broker, consumer.Config{
		Group:  s.group,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Topics: topics,
	})
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

const peerSettings = "ChannelBufferSize 10,000, MaxWaitTime 100 ms, a commit every second."

func peerConfig() *sarama.Config {
	c := sarama.NewConfig()
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	// Room for a whole fetch lets the next one overlap its handling.
	c.ChannelBufferSize = 10_000
	// As lastcall's. A stop may have to wait for a fetch.
	c.Consumer.MaxWaitTime = 100 * time.Millisecond
	return c
}

const handoverSettings = "the bare loop with cooperative rebalancing and a heartbeat every 200 ms."

func handoverConfig() *sarama.Config {
	c := peerConfig()
	c.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	c.Consumer.Group.Heartbeat.Interval = 200 * time.Millisecond
	return c
}

func consumeSarama(config func() *sarama.Config) consumeFunc {
	return func(ctx context.Context, s subscription) error {
		group, err := sarama.NewConsumerGroup([]string{s.addr}, s.group, config())
		if err != nil {
			return err
		}
		for err == nil && ctx.Err() == nil {
			err = group.Consume(ctx, s.topics(), bareLoop(s.handle))
		}
		if ctx.Err() != nil { // a stop during a rebalance is no failure
			err = nil
		}
		return errors.Join(err, group.Close())
	}
}

type bareLoop func(value []byte) error

func (bareLoop) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (bareLoop) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handle bareLoop) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	ctx := session.Context()
	for m := range claim.Messages() {
		// Cheaper than a select, which would lock a channel that all partitions share.
		if ctx.Err() != nil {
			break
		}
		if handle(m.Value) != nil {
			<-ctx.Done()
			break
		}
		session.MarkMessage(m, "")
	}
	return nil
}

func consumeWatermill(ctx context.Context, s subscription) error {
	logger := watermill.NopLogger{}
	subscriber, err := watermillkafka.NewSubscriber(watermillkafka.SubscriberConfig{
		Brokers:               []string{s.addr},
		ConsumerGroup:         s.group,
		Unmarshaler:           watermillkafka.DefaultMarshaler{},
		OverwriteSaramaConfig: peerConfig(),
		NackResendSleep:       watermillkafka.NoSleep, // A stop cannot interrupt that sleep.
	}, logger)
	if err != nil {
		return err
	}
	router := message.NewDefaultRouter(logger)
	router.AddConsumerHandler("bench", s.topic, subscriber, func(m *message.Message) error {
		err := s.handle(m.Payload)
		if err != nil {
			<-m.Context().Done()
		}
		return err
	})
	// Close is what Watermill's own signal plugin calls.
	defer context.AfterFunc(ctx, func() { _ = router.Close() })()
	return errors.Join(router.Run(context.WithoutCancel(ctx)), subscriber.Close())
}
