package outbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/lastcall/lastcall/consumer"
)

// stored is the JSON in a row's message column. The format is in docs/formats.md.
type stored struct {
	Version int            `json:"v"`
	EventID string         `json:"event_id"`
	Topic   string         `json:"topic"`
	Key     []byte         `json:"key"`
	Value   []byte         `json:"value"`
	Headers []storedHeader `json:"headers,omitempty"`
	Time    time.Time      `json:"time,omitzero"`
}

type storedHeader struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

const storedVersion = 1

func encode(m consumer.Message, maxBytes int) (string, error) {
	if m.Topic == "" {
		return "", errors.New("a message has no Topic")
	}
	if !utf8.ValidString(m.Topic) { // JSON would silently change it, and a header's name too
		return "", fmt.Errorf("the topic %.64q is not UTF-8", m.Topic)
	}
	id, err := uuid.NewV7() // rises with time, which keeps the receiver's index compact
	if err != nil {
		return "", err
	}
	s := stored{Version: storedVersion, EventID: id.String(), Topic: m.Topic, Key: m.Key, Value: m.Value, Time: m.Time}
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		// Copied from a received message, these would give a new event that one's identity.
		if strings.HasPrefix(h.Key, "lastcall-") {
			continue
		}
		if !utf8.ValidString(h.Key) {
			return "", fmt.Errorf("the header name %.64q is not UTF-8", h.Key)
		}
		s.Headers = append(s.Headers, storedHeader(h))
		size += len(h.Key) + len(h.Value)
	}
	if size > maxBytes {
		return "", fmt.Errorf("a message of %d bytes for topic %q is %w: MaxMessageBytes is %d", size, m.Topic, consumer.ErrTooLarge, maxBytes)
	}
	text, err := json.Marshal(s)
	return string(text), err
}

func decode(text []byte) (consumer.Message, error) {
	var s stored
	if err := json.Unmarshal(text, &s); err != nil {
		return consumer.Message{}, fmt.Errorf("the row is unreadable: %w", err)
	}
	if s.Version != storedVersion {
		return consumer.Message{}, fmt.Errorf("the row has version %d, and this release reads %d", s.Version, storedVersion)
	}
	m := consumer.Message{Topic: s.Topic, Key: s.Key, Value: s.Value, Time: s.Time}
	for _, h := range s.Headers {
		m.Headers = append(m.Headers, consumer.Header(h))
	}
	m.Headers = append(m.Headers, consumer.Header{Key: HeaderEventID, Value: []byte(s.EventID)})
	return m, nil
}

// laneOf is the same for messages that must stay in order. A keyless one has a lane of its own.
func laneOf(m consumer.Message) int64 {
	if m.Key == nil {
		return rand.Int64()
	}
	h := fnv.New64a()
	_, _ = h.Write(append(append([]byte(m.Topic), 0), m.Key...))
	return int64(h.Sum64() >> 1)
}
