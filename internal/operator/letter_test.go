package operator

import (
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func TestVersion1DeadLetterOpens(t *testing.T) {
	m := &consumer.Message{Offset: 5}
	for name, value := range map[string]string{
		"lastcall-version": "1", "lastcall-group": "billing", "lastcall-attempts": "8", "lastcall-error": "declined",
		"lastcall-origin-topic": "orders", "lastcall-origin-partition": "2", "lastcall-origin-offset": "17", "lastcall-failed-at": "2026-01-01T00:00:00.5Z",
	} {
		m.Headers = append(m.Headers, consumer.Header{Key: name, Value: []byte(value)})
	}
	got := newLetter(Partition{Topic: "orders.dlq", Name: "0"}, m)
	want := Letter{
		Topic: "orders.dlq", ID: "0@5", Message: m, Origin: "orders", OriginPartition: "2", OriginOffset: "17",
		Group: "billing", Error: "declined", Attempts: 8, FailedAt: time.UnixMilli(1767225600500).UTC(),
	}
	if *got != want || string(got.replayID()) != "0@5@2026-01-01T00:00:00.5Z" {
		t.Errorf("got %+v, which a replay calls %s", got, got.replayID())
	}
}
