package main

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"

	"github.com/IBM/sarama"
)

const (
	partitions = 8
	keys       = 10_000
	valueSize  = 100
	// batchSize fills about the 16 KiB that the Java producer batches by default.
	batchSize = 128

	backlogShape = "100-byte messages wait in 8 partitions of one Kafka broker, " +
		"under 10,000 keys drawn at random, in uncompressed batches of 128."
)

// layout says how messages differ from the usual ones, which its zero value describes.
type layout struct {
	topics, partitions int // partitions counts those of all the topics
	keys, valueSize    int
	zipf               bool // a key's share of its partition falls with its rank
	codec              sarama.CompressionCodec
	// anyOrder is for records whose keys have been rewritten.
	anyOrder bool
}

func (s layout) withDefaults() layout {
	s.topics, s.partitions = cmp.Or(s.topics, 1), cmp.Or(s.partitions, partitions)
	s.keys, s.valueSize = cmp.Or(s.keys, keys), cmp.Or(s.valueSize, valueSize)
	return s
}

func (s layout) keysPerPartition() uint32 {
	s = s.withDefaults()
	return uint32(s.keys / s.partitions)
}

// keySequence yields the keys of a partition's messages, the same each time.
// They are not stored, because a larger heap would spare the contenders collections.
func (s layout) keySequence(partition int32) (next func() uint32) {
	random, n := rand.New(rand.NewPCG(1, uint64(partition))), s.keysPerPartition()
	first := uint32(partition) * n
	if s.zipf {
		ranks := rand.NewZipf(random, 1.01, 1, uint64(n-1))
		return func() uint32 { return first + uint32(ranks.Uint64()) }
	}
	return func() uint32 { return first + random.Uint32N(n) }
}

// A value begins with its key and its place among that key's messages, so that
// a handler needs nothing else from a contender.
func (s layout) encodeValue(key, place uint32) []byte {
	value := make([]byte, s.withDefaults().valueSize)
	binary.LittleEndian.PutUint32(value, key)
	binary.LittleEndian.PutUint32(value[4:], place)
	return value
}

func decodeValue(value []byte) (key, place uint32) {
	return binary.LittleEndian.Uint32(value), binary.LittleEndian.Uint32(value[4:])
}
