package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	stock "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/remoting"
)

var rocketMQServer = lazy(func(ctx context.Context) (*servers.RocketMQ, error) {
	return servers.RocketMQConfig{}.Start(ctx)
})

// rocketMQTopic is a new topic, and a stock producer that sends to chosen queues of it.
type rocketMQTopic struct {
	name     string
	server   *servers.RocketMQ
	producer stock.Producer
	nextKey  [partitions]func() uint32
}

// newRocketMQTopic must be followed by the producer's Shutdown.
func newRocketMQTopic(ctx context.Context, e *env) (_ *rocketMQTopic, err error) {
	t := &rocketMQTopic{name: "bench-" + rand.Text()[:6]}
	for queue := range int32(partitions) {
		t.nextKey[queue] = layout{}.keySequence(queue)
	}
	if t.server, err = rocketMQServer(ctx, e); err != nil {
		return nil, err
	}
	if err := t.server.CreateTopic(t.name, partitions); err != nil {
		return nil, err
	}
	t.producer, err = stock.NewProducer(
		producer.WithNsResolver(primitive.NewPassthroughResolver([]string{t.server.Addr})),
		producer.WithInstanceName(rand.Text()),
		producer.WithQueueSelector(producer.NewManualQueueSelector()),
		producer.WithRetry(0), // A second copy would count as a consumer's repeat.
	)
	if err != nil {
		return nil, err
	}
	return t, t.producer.Start()
}

func (t *rocketMQTopic) queue(id int) remoting.Queue {
	return remoting.Queue{Topic: t.name, Broker: "broker-0", ID: id}
}

// send appends a batch of count messages to a queue. place numbers each of them.
func (t *rocketMQTopic) send(ctx context.Context, queue, count int, place func(key uint32) uint32) error {
	batch := make([]*primitive.Message, count)
	for i := range batch {
		key := t.nextKey[queue]()
		batch[i] = primitive.NewMessage(t.name, layout{}.encodeValue(key, place(key))).WithShardingKey(fmt.Sprintf("key-%04d", key))
		batch[i].Queue = &primitive.MessageQueue{Topic: t.name, BrokerName: t.queue(queue).Broker, QueueId: queue}
	}
	result, err := t.producer.SendSync(ctx, batch...)
	if err == nil && result.Status != primitive.SendOK {
		err = fmt.Errorf("status %d", result.Status)
	}
	if err != nil {
		return fmt.Errorf("sending to %s/%d: %w", t.name, queue, err)
	}
	return nil
}

// offsets leaves out the queues in which the group has committed nothing.
func (t *rocketMQTopic) offsets(group string) (map[int32]int64, error) {
	client := &remoting.Client{}
	defer client.Close()
	offsets := map[int32]int64{}
	for id := range partitions {
		offset, err := client.Committed(context.Background(), t.server.Brokers[0], group, t.queue(id))
		if err == nil {
			offsets[int32(id)] = offset
		} else if !remoting.Refused(err, remoting.NoOffset) {
			return nil, err
		}
	}
	return offsets, nil
}

// fillRocketMQ puts the backlog in a new topic, with at least size messages.
func (b *backlog) fillRocketMQ(ctx context.Context, e *env, size int) error {
	t, err := newRocketMQTopic(ctx, e)
	if err != nil {
		return err
	}
	b.topic, b.addr, b.offsets = t.name, t.server.Addr, t.offsets
	places := make([]uint32, keys)
	for ; b.size < size && err == nil; b.size += partitions * batchSize {
		for queue := 0; queue < partitions && err == nil; queue++ {
			err = t.send(ctx, queue, batchSize, func(key uint32) uint32 {
				places[key]++
				return places[key] - 1
			})
		}
	}
	return errors.Join(err, t.producer.Shutdown())
}
