package consumer

import (
	"strconv"
	"time"
)

// The headers that a dead letter gains. All values are text. When a replayed
// dead letter fails again, the origin headers stay and the others are replaced.
const (
	// HeaderVersion is the version of this set of headers: "1".
	HeaderVersion = "lastcall-version"
	// HeaderOriginTopic is the topic in which the message first failed.
	HeaderOriginTopic = "lastcall-origin-topic"
	// HeaderOriginPartition is its partition there, in decimal.
	HeaderOriginPartition = "lastcall-origin-partition"
	// HeaderOriginOffset is its offset there, in decimal.
	HeaderOriginOffset = "lastcall-origin-offset"
	// HeaderOriginTime is its timestamp there, in RFC 3339.
	HeaderOriginTime = "lastcall-origin-time"
	// HeaderGroup is the group that gave up on it.
	HeaderGroup = "lastcall-group"
	// HeaderAttempts is the number of attempts that it had, in decimal.
	HeaderAttempts = "lastcall-attempts"
	// HeaderFailedAt is when its last attempt failed, in RFC 3339.
	HeaderFailedAt = "lastcall-failed-at"
	// HeaderError is the last error: one line of UTF-8, at most 1,024 bytes.
	HeaderError = "lastcall-error"
)

// The headers that "lastcall dlq replay" sets.
const (
	// HeaderReplayOf identifies the dead letter that a message is a replay of.
	HeaderReplayOf = "lastcall-replay-of"
	// HeaderReplayNote marks a record of a retry topic that only notes a replay to another topic. No handler gets it.
	HeaderReplayNote = "lastcall-replay-note"
)

// withOrigin returns m with headers of its own, which say where it first failed. Those
// that name another topic came from a handler that passed its own message's headers on.
func withOrigin(m Message) Message {
	if string(m.Header(HeaderOriginTopic)) == m.Topic {
		m.Headers = m.headersWithout()
		return m
	}
	m.Headers = append(m.headersWithout(HeaderOriginTopic, HeaderOriginPartition, HeaderOriginOffset, HeaderOriginTime),
		Header{HeaderOriginTopic, []byte(m.Topic)},
		Header{HeaderOriginPartition, []byte(strconv.Itoa(int(m.Partition)))},
		Header{HeaderOriginOffset, []byte(strconv.FormatInt(m.Offset, 10))},
		Header{HeaderOriginTime, []byte(m.Time.UTC().Format(time.RFC3339Nano))})
	return m
}

func newDeadLetter(m Message, group string, attempts int, reason string) Message {
	now := time.Now()
	m.Headers = append(m.headersWithout(HeaderVersion, HeaderGroup, HeaderAttempts, HeaderFailedAt, HeaderError),
		Header{HeaderVersion, []byte("1")},
		Header{HeaderGroup, []byte(group)},
		Header{HeaderAttempts, []byte(strconv.Itoa(attempts))},
		Header{HeaderFailedAt, []byte(now.UTC().Format(time.RFC3339Nano))},
		Header{HeaderError, []byte(reason)})
	m = withOrigin(m)
	// The broker's retention counts from a record's time, so the copy gets a new one.
	m.Time, m.Attempt = now, attempts
	return m
}
