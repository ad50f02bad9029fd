package effects

import (
	"time"

	"github.com/IBM/sarama"
)

func (r *rig) end(topic string, partition int32) int64 {
	offset, err := r.client.GetOffset(topic, partition, sarama.OffsetNewest)
	must(r.t, err)
	return offset
}

func (r *rig) allCommitted() bool {
	coordinator, err := r.client.Coordinator(r.Group)
	must(r.t, err)
	request := &sarama.OffsetFetchRequest{Version: 1, ConsumerGroup: r.Group}
	for p := range int32(partitions) {
		request.AddPartition(r.In, p)
	}
	response, err := coordinator.FetchOffset(request)
	must(r.t, err)
	for p := range int32(partitions) {
		if stored := response.GetBlock(r.In, p); stored == nil || stored.Offset != r.end(r.In, p) {
			return false
		}
	}
	return true
}

// read returns a whole topic, partition by partition, through a plain sarama consumer.
func (r *rig) read(topic string) (messages []*sarama.ConsumerMessage) {
	reader, err := sarama.NewConsumerFromClient(r.client)
	must(r.t, err)
	defer reader.Close()
	for p := range int32(partitions) {
		end := r.end(topic, p)
		if end == 0 {
			continue
		}
		stream, err := reader.ConsumePartition(topic, p, sarama.OffsetOldest)
		must(r.t, err)
		defer stream.AsyncClose()
		for timeout, next := time.After(patience), int64(0); next < end; {
			select {
			case m := <-stream.Messages():
				messages, next = append(messages, m), m.Offset+1
			case <-timeout:
				r.t.Fatalf("read %s/%d only up to offset %d of %d", topic, p, next, end)
			}
		}
	}
	return messages
}

func header(m *sarama.ConsumerMessage, name string) string {
	for _, h := range m.Headers {
		if string(h.Key) == name {
			return string(h.Value)
		}
	}
	return ""
}
