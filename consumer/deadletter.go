package consumer

import (
	"slices"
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

func newDeadLetter(m Message, group string, attempts int, reason string) Message {
	now := time.Now()
	added := []Header{
		{HeaderVersion, []byte("1")},
		{HeaderGroup, []byte(group)},
		{HeaderAttempts, []byte(strconv.Itoa(attempts))},
		{HeaderFailedAt, []byte(now.UTC().Format(time.RFC3339Nano))},
		{HeaderError, []byte(reason)},
	}
	if m.Header(HeaderOriginTopic) == nil {
		added = append(added,
			Header{HeaderOriginTopic, []byte(m.Topic)},
			Header{HeaderOriginPartition, []byte(strconv.Itoa(int(m.Partition)))},
			Header{HeaderOriginOffset, []byte(strconv.FormatInt(m.Offset, 10))},
			Header{HeaderOriginTime, []byte(m.Time.UTC().Format(time.RFC3339Nano))})
	}
	kept := slices.DeleteFunc(slices.Clone(m.Headers), func(h Header) bool {
		return slices.ContainsFunc(added, func(a Header) bool { return a.Key == h.Key })
	})
	// The broker's retention counts from a record's time, so the copy gets a new one.
	m.Headers, m.Time, m.Attempt = slices.Concat(kept, added), now, attempts
	return m
}
