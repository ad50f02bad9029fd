package kafka

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
)

// delivery is one call of Publish. Publisher.mu guards it.
type delivery struct {
	left   int
	over   bool // it has its result or has returned, so its waiting entries are dropped
	result chan error
}

func (d *delivery) settle(err error) {
	if d.left--; !d.over && (err != nil || d.left == 0) {
		d.over = true
		d.result <- err
	}
}

// entry is a message on its way.
type entry struct {
	delivery *delivery
	message  consumer.Message
	size     int // at least its size in a batch
}

// newEntry copies the message, which may still be needed after a cancelled Publish has returned.
func newEntry(d *delivery, m *consumer.Message, now time.Time, maxBytes int) (entry, error) {
	const recordFraming, headerFraming = 36, 10
	size := recordFraming + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += headerFraming + len(h.Key) + len(h.Value)
	}
	switch {
	case m.Topic == "":
		return entry{}, errors.New("a message to publish has no Topic")
	case size > maxBytes:
		return entry{}, fmt.Errorf("a message of %d bytes for topic %q is %w: Producer.MaxMessageBytes is %d", size, m.Topic, consumer.ErrTooLarge, maxBytes)
	case !m.Time.IsZero() && m.Time.Unix() < 0:
		return entry{}, fmt.Errorf("a message for topic %q has a Time before 1970", m.Topic)
	}
	e := entry{d, m.Clone(), size}
	if !m.Time.IsZero() {
		now = m.Time
	}
	e.message.Time = time.UnixMilli(now.UnixMilli())
	return e, nil
}

// batchBytes keeps a batch inside Kafka's default max.message.bytes.
const batchBytes = 1_000_000

// queue writes one partition's entries, in order, one batch at a time. It has a
// goroutine only while it has entries.
type queue struct {
	publisher *publisher
	id        partitionID

	// Guarded by publisher.mu.
	waiting []*entry
	running bool

	// The goroutine's own.
	producer *producer
	sequence int32
	// unsure is set when the broker may expect another sequence number, so that the next batch needs a new producer.
	unsure bool
}

func (q *queue) add(e *entry) {
	q.waiting = append(q.waiting, e)
	if !q.running {
		q.running = true
		q.publisher.tasks.Go(q.run)
	}
}

func (q *queue) run() {
	limit := batchBytes
	for {
		entries, size := q.take(limit)
		if len(entries) == 0 {
			return
		}
		err := q.write(entries, size)
		if len(entries) > 1 && blamesARecord(err) {
			// Smaller batches get the others through, and single out the one at fault.
			limit = size / 2
			q.putBack(entries)
			continue
		}
		limit = min(2*limit, batchBytes)
		q.settle(entries, err)
	}
}

// take returns the next batch's entries. If there are none, the goroutine must end.
func (q *queue) take(limit int) (entries []*entry, size int) {
	q.publisher.mu.Lock()
	defer q.publisher.mu.Unlock()
	for ; len(q.waiting) > 0; q.waiting[0], q.waiting = nil, q.waiting[1:] {
		if e := q.waiting[0]; !e.delivery.over {
			if len(entries) > 0 && size+e.size > limit {
				break
			}
			entries, size = append(entries, e), size+e.size
		}
	}
	q.running = len(entries) > 0
	return entries, size
}

func (q *queue) putBack(entries []*entry) {
	q.publisher.mu.Lock()
	defer q.publisher.mu.Unlock()
	q.waiting = slices.Concat(entries, q.waiting)
}

func (q *queue) settle(entries []*entry, err error) {
	q.publisher.mu.Lock()
	defer q.publisher.mu.Unlock()
	if err != nil {
		if !blamesARecord(err) { // those that wait would each sit through the same failure
			entries, q.waiting = append(entries, q.waiting...), nil
		}
		err = publishError(q.id.topic, err)
	}
	for _, e := range entries {
		e.delivery.settle(err)
	}
}

// write repeats a batch under the same sequence number, by which the broker drops a second copy.
func (q *queue) write(entries []*entry, size int) error {
	p := q.publisher
	batch := newBatch(p.config, entries)
	var routeFailed time.Time
	sent := 0
	err := p.persist(p.ctx, func() error {
		if q.producer == nil || q.unsure {
			next, err := p.routes.producer(p.ctx, q.producer)
			if err != nil {
				return err
			}
			q.producer, q.sequence, q.unsure = next, 0, false
		}
		route, err := p.routes.since(p.ctx, q.id.topic, routeFailed)
		if err != nil {
			return err
		}
		err = sarama.ErrLeaderNotAvailable
		if leader, ok := route.leaders[q.id]; ok {
			batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = q.producer.id, q.producer.epoch, q.sequence
			sent++
			err = p.outlet(leader.addr).send(q.id, batch, size)
		}
		routeFailed, q.unsure = time.Now(), lostSequence(err)
		return err
	})
	switch refusedOutright := sent == 1 && (blamesARecord(err) || errors.Is(err, sarama.ErrTopicAuthorizationFailed)); {
	case err == nil:
		q.sequence = (q.sequence + int32(len(entries))) & math.MaxInt32
	case sent > 0 && !refusedOutright:
		q.unsure = true
	}
	return err
}

func newBatch(config *sarama.Config, entries []*entry) *sarama.RecordBatch {
	first := entries[0].message.Time
	batch := &sarama.RecordBatch{
		Version: 2, Codec: config.Producer.Compression, CompressionLevel: config.Producer.CompressionLevel,
		FirstTimestamp: first, MaxTimestamp: first, LastOffsetDelta: int32(len(entries) - 1),
		Records: make([]*sarama.Record, len(entries)),
	}
	for i, e := range entries {
		m := &e.message
		record := &sarama.Record{OffsetDelta: int64(i), TimestampDelta: m.Time.Sub(first), Key: m.Key, Value: m.Value}
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, &sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
		batch.Records[i] = record
		if m.Time.After(batch.MaxTimestamp) {
			batch.MaxTimestamp = m.Time
		}
	}
	return batch
}

// blamesARecord reports a refusal of a whole batch for its size, or for one of its records.
func blamesARecord(err error) bool {
	return isAny(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge,
		sarama.ErrInvalidRecord, sarama.ErrInvalidMessage, sarama.ErrInvalidTimestamp)
}

// lostSequence reports that the broker no longer knows this producer's last batch.
func lostSequence(err error) bool {
	return isAny(err, sarama.ErrUnknownProducerID, sarama.ErrOutOfOrderSequenceNumber, sarama.ErrInvalidProducerEpoch)
}
