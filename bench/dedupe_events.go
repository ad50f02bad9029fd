package main

import (
	"bytes"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/google/uuid"
)

// payment is the event. Account is its key, and Version its place among that key's events.
type payment struct {
	EventID string `json:"event_id"`
	Account int32  `json:"account"`
	Version int32  `json:"version"`
	Amount  int32  `json:"amount"`
}

// idKind is a version of UUID.
type idKind struct {
	version int
	next    func() (uuid.UUID, error)
}

var (
	orderedIDs = idKind{7, uuid.NewV7}
	randomIDs  = idKind{4, uuid.NewRandom}
)

// paymentBacklog returns an unfilled backlog of distinct payments.
func paymentBacklog(topic string, ids idKind, headers ...*sarama.RecordHeader) *backlog {
	return &backlog{topic: topic, rewrite: func(r *sarama.Record) {
		key, place := decodeValue(r.Value)
		r.Headers = headers
		r.Value = fmt.Appendf(r.Value[:0], `{"event_id":"%s","account":%d,"version":%d,"amount":1250}`, uuid.Must(ids.next()), key, place)
	}}
}

// receipt turns a payment into the value that a tally reads. It is the harness's
// work, not a contender's, so it avoids the cost of a JSON parser.
func receipt(value []byte) []byte {
	return layout{}.encodeValue(numberAfter(value, `"account":`), numberAfter(value, `"version":`))
}

func numberAfter(text []byte, label string) (n uint32) {
	_, rest, _ := bytes.Cut(text, []byte(label))
	for ; len(rest) > 0 && rest[0] != ','; rest = rest[1:] {
		n = 10*n + uint32(rest[0]-'0')
	}
	return n
}
