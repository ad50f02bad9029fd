package rocketmq

import (
	"bytes"
	"compress/zlib"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/remoting"
)

// HeaderTag is the header that holds a message's tag, when publishing and when consuming.
const HeaderTag = primitive.PropertyTags

// RocketMQ has no empty body, and its properties hold only non-empty text. The
// marks that carry the rest are described in docs/formats.md.
const (
	bodyMark     = "lastcall-1-body"
	binaryPrefix = "lastcall-1-base64-"

	goShardingKey   = primitive.PropertyShardingKey
	javaShardingKey = "__SHARDINGKEY"
)

// isInternal reports the properties by which brokers and clients steer a message.
// They are not headers: on a copy, they would delay or misroute it.
func isInternal(name string) bool {
	switch name {
	case "WAIT", "DELAY", "RETRY_TOPIC", "REAL_TOPIC", "REAL_QID", "TRAN_MSG", "PGROUP", "MIN_OFFSET", "MAX_OFFSET", "CLUSTER",
		"RECONSUME_TIME", "MAX_RECONSUME_TIMES", "ORIGIN_MESSAGE_ID", "MSG_REGION", "TRACE_ON", "CONSUME_START_TIME",
		"TRANSACTION_CHECK_TIMES", "CHECK_IMMUNITY_TIME_IN_SECONDS", "TRAN_PREPARED_QUEUE_OFFSET", "INNER_MULTI_DISPATCH", "INNER_MULTI_QUEUE_OFFSET", goShardingKey:
		return true
	}
	return strings.HasPrefix(name, "TIMER_") || strings.HasPrefix(name, "__")
}

// isHeader reports the names that can be published. No other is delivered, or the message's dead letter could not be written.
func isHeader(name string) bool {
	return isText(name) && !isInternal(name) && name != bodyMark && !strings.HasPrefix(name, binaryPrefix)
}

const (
	compressed      = 1
	codecShift      = 8
	lz4Codec        = 1
	zstdCodec       = 2
	zlibCodec       = 3
	maxDecompressed = 256 << 20
)

// toMessage converts what was pulled. If the body cannot be decompressed, it is left as it is and the error says so.
func toMessage(stored *remoting.Stored, topic string, partition int32) (consumer.Message, error) {
	m := consumer.Message{Topic: topic, Partition: partition, Offset: stored.Offset, Value: stored.Body, Time: time.UnixMilli(stored.BornMillis)}
	keyRank := 0
	for name, value := range stored.Properties() {
		if plain, ok := bytes.CutPrefix(name, []byte(binaryPrefix)); ok {
			name, value = plain, decodeBinary(string(value))
		}
		if rank := slices.Index([]string{primitive.PropertyKeys, javaShardingKey, goShardingKey}, string(name)) + 1; rank > keyRank {
			m.Key, keyRank = value, rank
		}
		switch {
		case string(name) == bodyMark:
			m.Value = decodeBinary(string(value))
		case isHeader(string(name)):
			m.Headers = append(m.Headers, consumer.Header{Key: string(name), Value: value})
		}
	}
	slices.SortFunc(m.Headers, func(a, b consumer.Header) int { return strings.Compare(a.Key, b.Key) })
	if stored.SysFlag&compressed == 0 {
		return m, nil
	}
	body, err := decompress(int(stored.SysFlag>>codecShift&7), stored.Body)
	if err == nil {
		m.Value = body
	}
	return m, err
}

func decompress(codec int, body []byte) ([]byte, error) {
	var stream io.Reader
	switch codec {
	case lz4Codec:
		stream = lz4.NewReader(bytes.NewReader(body))
	case zstdCodec:
		decoder, err := zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		stream = decoder
	default: // older producers name no codec
		var err error
		if stream, err = zlib.NewReader(bytes.NewReader(body)); err != nil {
			return nil, err
		}
	}
	plain, err := io.ReadAll(io.LimitReader(stream, maxDecompressed+1))
	if len(plain) > maxDecompressed {
		err = fmt.Errorf("it unpacks to more than %d bytes", maxDecompressed)
	}
	return plain, err
}

func encodeBinary(value []byte) string {
	if value == nil {
		return "-"
	}
	return "=" + base64.StdEncoding.EncodeToString(value)
}

func decodeBinary(text string) []byte {
	encoded, present := strings.CutPrefix(text, "=")
	if !present {
		return nil
	}
	value, _ := base64.StdEncoding.DecodeString(encoded)
	return value
}

func isText(s string) bool {
	return s != "" && utf8.ValidString(s) && !strings.ContainsAny(s, "\x01\x02")
}

func toRecord(m consumer.Message) (remoting.Record, error) {
	values := map[string][]byte{}
	if m.Key != nil {
		values[goShardingKey], values[primitive.PropertyKeys] = m.Key, m.Key
	}
	for _, h := range m.Headers {
		if !isHeader(h.Key) {
			return remoting.Record{}, fmt.Errorf("the header name %.64q is reserved or is not text", h.Key)
		}
		values[h.Key] = h.Value
	}
	if values[primitive.PropertyUniqueClientMessageIdKeyIndex] == nil {
		var id [16]byte
		_, _ = rand.Read(id[:])
		values[primitive.PropertyUniqueClientMessageIdKeyIndex] = bytes.ToUpper(hex.AppendEncode(nil, id[:]))
	}
	r := remoting.Record{Body: m.Value, BornMillis: m.Time.UnixMilli()}
	if m.Time.IsZero() {
		r.BornMillis = time.Now().UnixMilli()
	}
	if len(m.Value) == 0 {
		r.Body, values[bodyMark] = []byte{0}, []byte(encodeBinary(m.Value))
	}
	var properties strings.Builder
	for name, value := range values {
		text := string(value)
		if !isText(text) {
			name, text = binaryPrefix+name, encodeBinary(value)
		}
		properties.WriteString(property(name, text))
	}
	r.Properties = properties.String()

	const compressAbove = 1 << 20 // so that a dead letter fits if its compressed source did
	if len(r.Body) > compressAbove {
		var packed bytes.Buffer
		packer := zlib.NewWriter(&packed)
		_, _ = packer.Write(r.Body) // a buffer takes everything
		if _ = packer.Close(); packed.Len() < len(r.Body) {
			r.Body, r.SysFlag = packed.Bytes(), compressed|zlibCodec<<codecShift
		}
	}
	return r, nil
}

func property(name, value string) string { return name + "\x01" + value + "\x02" }
