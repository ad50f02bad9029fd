package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

// EventID returns the id of the event that a message carries: the same for
// every copy of it, and different for every other event. Ids compare byte for
// byte, at any length. An error or an empty id dead-letters the message.
//
// It must name the event, not the entity. With an order's id, "paid" would be
// dropped as a duplicate of "created". Where the producer gives no event id,
// make one, such as the order's id and its version.
type EventID func(*consumer.Message) (string, error)

// EventIDHeader reads the event id from a header, such as outbox.HeaderEventID.
func EventIDHeader(name string) EventID {
	return func(m *consumer.Message) (string, error) {
		if id := m.Header(name); len(id) > 0 {
			return string(id), nil
		}
		return "", fmt.Errorf("the header %q is missing or empty", name)
	}
}

// EventIDField reads the event id from a string or a number in a JSON value.
// Several names lead into nested objects. A number is taken as it is written,
// so large ones stay exact, and 42 is the same id as "42".
func EventIDField(name string, nested ...string) EventID {
	names := append([]string{name}, nested...)
	label := strings.Join(names, ".")
	var hint string
	if strings.Contains(name, ".") {
		hint = "; give the names of nested fields as separate arguments"
	}
	for i := range names {
		names[i] = gjson.Escape(names[i])
	}
	path := strings.Join(names, ".")
	return func(m *consumer.Message) (string, error) {
		if !json.Valid(m.Value) {
			return "", errors.New("the value is not valid JSON")
		}
		switch field := gjson.GetBytes(m.Value, path); {
		case field.Type == gjson.Number:
			return field.Raw, nil
		case field.Type == gjson.String && strings.ContainsRune(field.Str, utf8.RuneError):
			return field.Raw, nil // different unpaired surrogates would decode alike
		case field.Type == gjson.String && field.Str != "":
			return field.Str, nil
		case field.Type == gjson.String || field.Type == gjson.Null:
			return "", fmt.Errorf("the field %q is missing or empty%s", label, hint)
		}
		return "", fmt.Errorf("the field %q is not a string or a number", label)
	}
}

// key is a row's id, in hex, and so safe to write into a statement. The format is in docs/formats.md.
type key string

// keyOf returns the message's key, or the error that dead-letters it.
func (s *Store) keyOf(eventID EventID, m *consumer.Message) (key, error) {
	id, err := eventID(m)
	if err == nil && id == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", ack.DeadLetter(fmt.Errorf("idempotency: no event id: %w", err))
	}
	topic := m.Topic
	// Only a dead letter is away from its topic. On any other message the header was merely passed on.
	if origin := m.Header(consumer.HeaderOriginTopic); len(origin) > 0 && m.Header(consumer.HeaderFailedAt) != nil {
		topic = string(origin)
	}
	return newKey(s.config.Consumer, topic, id), nil
}

// newKey keeps an id's own bytes where it can, so that ids that rise with time sit together in the index.
func newKey(consumer, topic, id string) key {
	const scopeSize, maxPlain = 8, 64
	var buffer [128]byte
	scope := sha256.Sum256(append(append(binary.AppendUvarint(buffer[:0], uint64(len(consumer))), consumer...), topic...))
	k := append(buffer[:0], scope[:scopeSize]...)
	if len(id) <= maxPlain {
		k = append(k, id...)
	} else { // one byte longer than any plain id, so the two kinds cannot meet
		sum := sha256.Sum256([]byte(id))
		k = append(append(k, id[:maxPlain+1-len(sum)]...), sum[:]...)
	}
	return key(hex.EncodeToString(k))
}
