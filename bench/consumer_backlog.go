package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/integration/servers"
)

const (
	partitions       = 8
	keys             = 10_000
	keysPerPartition = keys / partitions
	valueSize        = 100
	// batchSize fills about the 16 KiB that the Java producer batches by default.
	batchSize = 128

	backlogShape = "100-byte messages wait in 8 partitions of one Kafka broker, " +
		"under 10,000 keys drawn at random, in uncompressed batches of 128."
)

var kafkaServer = lazy(servers.StartKafka)

// backlog is a topic that is filled once, and read by a fresh group in each measurement.
type backlog struct {
	topic string
	addr  string
	size  int
	// offsets returns what a group has committed, by partition. Filling sets it.
	offsets func(group string) (map[int32]int64, error)
	// rewrite, if set, changes each record before it is sent.
	rewrite func(*sarama.Record)
}

// keySequence yields the keys of a partition's messages, the same each time.
// They are not stored, because a larger heap would spare the contenders collections.
func keySequence(partition int32) (next func() uint32) {
	random := rand.New(rand.NewPCG(1, uint64(partition)))
	return func() uint32 { return uint32(partition)*keysPerPartition + random.Uint32N(keysPerPartition) }
}

// A value begins with its key and its place among that key's messages, so that
// a handler needs nothing else from a contender.
func encodeValue(key, place uint32) []byte {
	value := make([]byte, valueSize)
	binary.LittleEndian.PutUint32(value, key)
	binary.LittleEndian.PutUint32(value[4:], place)
	return value
}

func decodeValue(value []byte) (key, place uint32) {
	return binary.LittleEndian.Uint32(value), binary.LittleEndian.Uint32(value[4:])
}

// fill creates the topic with at least size messages. It builds the batches
// itself: a producer's would vary with timing, and their size affects consumers.
func (b *backlog) fill(ctx context.Context, e *env, size int) error {
	server, err := kafkaServer(ctx, e)
	if err != nil {
		return err
	}
	b.addr, b.offsets = server.Addr, b.kafkaOffsets
	if err := server.CreateTopic(b.topic, partitions, nil); err != nil {
		return err
	}
	broker := sarama.NewBroker(b.addr)
	if err := broker.Open(sarama.NewConfig()); err != nil {
		return err
	}
	defer broker.Close()

	var nextKey [partitions]func() uint32
	for p := range int32(partitions) {
		nextKey[p] = keySequence(p)
	}
	places := make([]uint32, keys)
	for ; b.size < size && ctx.Err() == nil; b.size += partitions * batchSize {
		request := &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForAll, Timeout: 30_000}
		for p := range int32(partitions) {
			batch := newBatch(nextKey[p], places)
			if b.rewrite != nil {
				for _, record := range batch.Records {
					b.rewrite(record)
				}
			}
			request.AddBatch(b.topic, p, batch)
		}
		response, err := broker.Produce(request)
		if err != nil {
			return fmt.Errorf("filling topic %s: %w", b.topic, err)
		}
		for p, block := range response.Blocks[b.topic] {
			if block.Err != sarama.ErrNoError {
				return fmt.Errorf("filling partition %s/%d: %w", b.topic, p, block.Err)
			}
		}
	}
	return context.Cause(ctx)
}

// newBatch advances places, which counts the messages of each key.
func newBatch(nextKey func() uint32, places []uint32) *sarama.RecordBatch {
	now := time.Now()
	batch := &sarama.RecordBatch{
		Version: 2, FirstTimestamp: now, MaxTimestamp: now, LastOffsetDelta: batchSize - 1,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	for i := range int64(batchSize) {
		key := nextKey()
		batch.Records = append(batch.Records, &sarama.Record{
			OffsetDelta: i, Key: fmt.Appendf(nil, "key-%04d", key), Value: encodeValue(key, places[key]),
		})
		places[key]++
	}
	return batch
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
	for p, block := range response.Blocks[b.topic] {
		if block.Err != sarama.ErrNoError {
			return nil, block.Err
		}
		offsets[p] = block.Offset
	}
	return offsets, nil
}

// committed counts, for each key, the messages below the group's committed offsets.
func (b *backlog) committed(group string) ([]uint32, error) {
	offsets, err := b.offsets(group)
	if err != nil {
		return nil, err
	}
	counts := make([]uint32, keys)
	for p, offset := range offsets {
		nextKey := keySequence(p)
		for range offset {
			counts[nextKey()]++
		}
	}
	return counts, nil
}
