package kafka

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
)

// decoder turns fetched batches into messages. It reuses its memory, since the runtime copies what it keeps.
type decoder struct {
	messages []consumer.Message
	headers  []consumer.Header
	// names has the header names of the last record, which the next usually repeats.
	names []string
}

// decode returns the records from offset up that a handler should see, and the
// offset after the last whole batch. They are valid until reset.
func (d *decoder) decode(id partitionID, block *sarama.FetchResponseBlock, offset int64) ([]consumer.Message, int64) {
	if len(block.RecordsSet) == 0 {
		return nil, max(offset, afterEmptyBatches(block))
	}
	// The broker lists aborted transactions only to a consumer that reads committed records.
	upcoming := block.AbortedTransactions
	slices.SortFunc(upcoming, func(a, b *sarama.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborted := map[int64]bool{}
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			offset = d.addLegacy(id, set.MsgSet, offset)
			continue
		}
		if batch.PartialTrailingRecord {
			break
		}
		for len(upcoming) > 0 && upcoming[0].FirstOffset <= batch.LastOffset() {
			aborted[upcoming[0].ProducerID], upcoming = true, upcoming[1:]
		}
		switch {
		case batch.Control: // ends its producer's transaction
			delete(aborted, batch.ProducerID)
		case !batch.IsTransactional || !aborted[batch.ProducerID]:
			d.addBatch(id, batch, offset)
		}
		offset = max(offset, batch.LastOffset()+1)
	}
	return d.messages, offset
}

func (d *decoder) addBatch(id partitionID, batch *sarama.RecordBatch, from int64) {
	for _, r := range batch.Records {
		m := consumer.Message{Topic: id.topic, Partition: id.partition, Offset: batch.FirstOffset + r.OffsetDelta, Key: r.Key, Value: r.Value, Time: batch.MaxTimestamp}
		if m.Offset < from {
			continue
		}
		if !batch.LogAppendTime {
			m.Time = batch.FirstTimestamp.Add(r.TimestampDelta)
		}
		start := len(d.headers)
		for i, h := range r.Headers {
			if i == len(d.names) {
				d.names = append(d.names, "")
			}
			if d.names[i] != string(h.Key) {
				d.names[i] = string(h.Key)
			}
			d.headers = append(d.headers, consumer.Header{Key: d.names[i], Value: h.Value})
		}
		m.Headers = d.headers[start:]
		d.messages = append(d.messages, m)
	}
}

// addLegacy reads the formats from before Kafka 0.11, which old segments may still hold.
func (d *decoder) addLegacy(id partitionID, set *sarama.MessageSet, from int64) (next int64) {
	if set == nil {
		return from
	}
	for _, outer := range set.Messages {
		inner := outer.Messages()
		for _, m := range inner {
			// Version 1 numbers compressed messages from zero; the wrapper has the offset of the last.
			offset := m.Offset + outer.Offset - inner[len(inner)-1].Offset
			at := m.Msg.Timestamp
			if outer.Msg.LogAppendTime { // the broker stamps only the wrapper
				at = outer.Msg.Timestamp
			}
			if offset >= from {
				d.messages = append(d.messages, consumer.Message{Topic: id.topic, Partition: id.partition, Offset: offset, Key: m.Msg.Key, Value: m.Msg.Value, Time: at})
				from = offset + 1
			}
		}
	}
	return from
}

// reset lets go of the fetched bytes.
func (d *decoder) reset() {
	clear(d.messages)
	clear(d.headers)
	d.messages, d.headers = d.messages[:0], d.headers[:0]
}

// afterEmptyBatches returns the offset that follows batches that compaction has
// emptied, or zero if there were none. sarama drops such batches and keeps that
// offset in a field that it does not export.
func afterEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	field := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset")
	if field.Kind() != reflect.Pointer || !field.Elem().CanInt() {
		return 0
	}
	return field.Elem().Int()
}
