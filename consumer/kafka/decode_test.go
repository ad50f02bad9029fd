package kafka

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
)

// fetched passes record sets over a connection, so that sarama decodes them as it does a broker's.
func fetched(t *testing.T, sets ...*sarama.Records) *sarama.FetchResponseBlock {
	t.Helper()
	mock := sarama.NewMockBroker(t, 1)
	defer mock.Close()
	mock.Returns(&sarama.FetchResponse{Version: 4, Blocks: map[string]map[int32]*sarama.FetchResponseBlock{"t": {0: {RecordsSet: sets}}}})
	config := sarama.NewConfig()
	config.ApiVersionsRequest = false
	link := newLink(config, time.Minute)
	defer link.close()
	response, err := call(t.Context(), link, mock.Addr(), (*sarama.Broker).Fetch, &sarama.FetchRequest{Version: 4})
	if err != nil {
		t.Fatal(err)
	}
	return response.GetBlock("t", 0)
}

func wantDecoded(t *testing.T, block *sarama.FetchResponseBlock, from, wantNext int64, want ...string) {
	t.Helper()
	messages, next := new(decoder).decode(partitionID{"t", 0}, block, from)
	var got []string
	for _, m := range messages {
		got = append(got, fmt.Sprintf("%s@%d t=%d", m.Value, m.Offset, max(m.Time.Unix(), 0)))
	}
	if !slices.Equal(got, want) || next != wantNext {
		t.Errorf("got %q and then offset %d, want %q and then %d", got, next, want, wantNext)
	}
}

// This fails if sarama renames or retypes the field that afterEmptyBatches reads.
func TestDecodePassesBatchesThatCompactionEmptied(t *testing.T) {
	emptied := func(first int64, delta int32) *sarama.Records {
		return &sarama.Records{RecordBatch: &sarama.RecordBatch{Version: 2, FirstOffset: first, LastOffsetDelta: delta}}
	}
	block := fetched(t, emptied(3, 1), emptied(7, 4))
	wantDecoded(t, block, 3, 12)
	block.Partial = true // the fetch ended inside the next batch's header
	wantDecoded(t, block, 3, 12)
	wantDecoded(t, fetched(t), 3, 3)
}

func TestDecodeReadsLegacyMessageSets(t *testing.T) {
	message := func(version int8, offset int64, value string) *sarama.MessageBlock {
		return &sarama.MessageBlock{Offset: offset, Msg: &sarama.Message{Version: version, Value: []byte(value), Timestamp: time.Unix(5, 0)}}
	}
	set := func(messages ...*sarama.MessageBlock) *sarama.Records {
		return &sarama.Records{MsgSet: &sarama.MessageSet{Messages: messages}}
	}
	// wrapper compresses a and b, which have these offsets inside it.
	wrapper := func(version int8, offset, a, b int64) *sarama.MessageBlock {
		outer := message(version, offset, "")
		outer.Msg.Codec, outer.Msg.Value = sarama.CompressionGZIP, slices.Concat(legacyMessage(version, a, "a"), legacyMessage(version, b, "b"))
		return outer
	}
	stamped := wrapper(1, 12, 0, 2)
	stamped.Msg.LogAppendTime = true

	wantDecoded(t, fetched(t, set(message(0, 10, "a"), message(1, 12, "b"))), 10, 13, "a@10 t=0", "b@12 t=5")
	wantDecoded(t, fetched(t, set(wrapper(0, 12, 10, 12))), 10, 13, "a@10 t=0", "b@12 t=0")
	wantDecoded(t, fetched(t, set(wrapper(1, 12, 0, 2))), 10, 13, "a@10 t=1", "b@12 t=1")
	wantDecoded(t, fetched(t, set(wrapper(1, 12, 0, 2))), 11, 13, "b@12 t=1")
	wantDecoded(t, fetched(t, set(stamped)), 10, 13, "a@10 t=5", "b@12 t=5")

	upgraded := &sarama.RecordBatch{Version: 2, FirstOffset: 11, FirstTimestamp: time.Unix(7, 0), Records: []*sarama.Record{{Value: []byte("b")}}}
	wantDecoded(t, fetched(t, set(message(1, 10, "a")), &sarama.Records{RecordBatch: upgraded}), 10, 12, "a@10 t=5", "b@11 t=7")
}

// legacyMessage encodes a keyless message, in version 1 with the time 1 s.
func legacyMessage(version int8, offset int64, value string) []byte {
	be := binary.BigEndian
	body := []byte{byte(version), 0}
	if version == 1 {
		body = be.AppendUint64(body, 1000)
	}
	body = append(be.AppendUint32(be.AppendUint32(body, math.MaxUint32), uint32(len(value))), value...)
	head := be.AppendUint32(be.AppendUint64(nil, uint64(offset)), uint32(4+len(body)))
	return append(be.AppendUint32(head, crc32.ChecksumIEEE(body)), body...)
}
