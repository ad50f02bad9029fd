package main

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/integration/servers"
)

var kafkaServer = lazy(servers.StartKafka)

// backlog is a topic that is filled once, and read by a fresh group in each measurement.
// With several topics, partitions are numbered through them all.
type backlog struct {
	layout
	topic string
	addr  string
	size  int
	// offsets returns what a group has committed, by partition. Filling sets it.
	offsets func(group string) (map[int32]int64, error)
	// rewrite, if set, changes each record before it is sent.
	rewrite func(*sarama.Record)

	broker  *sarama.Broker
	nextKey []func() uint32
	places  []uint32 // counts the messages of each key
}

func (b *backlog) topicNames() []string {
	names := []string{b.topic}
	for i := 1; i < b.topics; i++ {
		names = append(names, fmt.Sprint(b.topic, "-", i))
	}
	return names
}

// fill creates the topics with at least size messages.
func (b *backlog) fill(ctx context.Context, e *env, size int) error {
	server, err := kafkaServer(ctx, e)
	if err != nil {
		return err
	}
	b.layout, b.addr, b.offsets = b.withDefaults(), server.Addr, b.kafkaOffsets
	for _, name := range b.topicNames() {
		if err := server.CreateTopic(name, b.partitions/b.topics, nil); err != nil {
			return err
		}
	}
	b.broker = sarama.NewBroker(b.addr)
	if err := b.broker.Open(sarama.NewConfig()); err != nil {
		return err
	}
	e.closers = append(e.closers, b.broker)
	b.places = make([]uint32, b.keys)
	for p := range int32(b.partitions) {
		b.nextKey = append(b.nextKey, b.keySequence(p))
	}
	for err == nil && b.size < size && ctx.Err() == nil {
		err = b.extend(max(1, batchSize*valueSize/b.valueSize))
	}
	if err != nil {
		return err
	}
	return context.Cause(ctx)
}

// extend adds one batch to each partition.
func (b *backlog) extend(each int) error {
	batches := map[int32][]*sarama.Record{}
	for p := range int32(b.partitions) {
		for range each {
			key := b.nextKey[p]()
			batches[p] = append(batches[p], b.record(key, b.places[key]))
			b.places[key]++
		}
	}
	b.size += each * b.partitions
	return b.produce(batches)
}

func (b *backlog) record(key, place uint32) *sarama.Record {
	record := &sarama.Record{Key: fmt.Appendf(nil, "key-%04d", key), Value: b.encodeValue(key, place)}
	if b.rewrite != nil {
		b.rewrite(record)
	}
	return record
}

// produce builds the batches itself: a producer's would vary with timing, and their size affects consumers.
func (b *backlog) produce(batches map[int32][]*sarama.Record) error {
	request := &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForAll, Timeout: 30_000}
	names, each, now := b.topicNames(), int32(b.partitions/b.topics), time.Now()
	for p, records := range batches {
		for i, record := range records {
			record.OffsetDelta = int64(i)
		}
		request.AddBatch(names[p/each], p%each, &sarama.RecordBatch{
			Version: 2, FirstTimestamp: now, MaxTimestamp: now, LastOffsetDelta: int32(len(records) - 1), Records: records,
			ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Codec: b.codec, CompressionLevel: sarama.CompressionLevelDefault,
		})
	}
	response, err := b.broker.Produce(request)
	if err != nil {
		return fmt.Errorf("filling topic %s: %w", b.topic, err)
	}
	for topic, blocks := range response.Blocks {
		for p, block := range blocks {
			if block.Err != sarama.ErrNoError {
				return fmt.Errorf("filling partition %s/%d: %w", topic, p, block.Err)
			}
		}
	}
	return nil
}

func (b *backlog) kafkaOffsets(group string) (map[int32]int64, error) {
	admin, err := sarama.NewClusterAdmin([]string{b.addr}, sarama.NewConfig())
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	response, err := admin.ListConsumerGroupOffsets(group, nil)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for i, topic := range b.topicNames() {
		for p, block := range response.Blocks[topic] {
			if block.Err != sarama.ErrNoError {
				return nil, block.Err
			}
			offsets[int32(i*b.partitions/b.topics)+p] = block.Offset
		}
	}
	return offsets, nil
}

// committed counts, for each key, the messages below the group's committed offsets.
func (b *backlog) committed(group string) ([]uint32, error) {
	offsets, err := b.offsets(group)
	if err != nil {
		return nil, err
	}
	counts := make([]uint32, b.withDefaults().keys)
	for p, offset := range offsets {
		nextKey := b.keySequence(p)
		for range offset {
			counts[nextKey()]++
		}
	}
	return counts, nil
}
