package operator

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/safetext"
)

// One letter that cannot be printed would end the listing of its whole topic.
func FuzzLetter(f *testing.F) {
	f.Add("2026-01-02T03:04:05.6Z", "12", "\x1b[2J\u202e\x9b", int64(1767225600000))
	f.Add("9999-12-31T23:59:59-01:00", "", "", int64(0))
	f.Add("", "", "", int64(1767225600000000)) // a producer that gave microseconds
	f.Fuzz(func(t *testing.T, failedAt, attempts, text string, millis int64) {
		l := newLetter(Partition{Topic: "orders.dlq", Name: "0"}, &consumer.Message{Time: time.UnixMilli(millis), Headers: []consumer.Header{
			{Key: consumer.HeaderFailedAt, Value: []byte(failedAt)}, {Key: consumer.HeaderAttempts, Value: []byte(attempts)},
			{Key: consumer.HeaderError, Value: []byte(text)}, {Key: consumer.HeaderOriginTopic, Value: []byte(text)},
		}})
		if own := (Filter{Since: l.FailedAt, Origin: text, Error: text, IDs: []string{l.ID}}); !own.keeps(l) {
			t.Fatalf("%+v does not match its own fields", l)
		}
		encoded, err := json.Marshal(l)
		if err != nil {
			t.Fatal(err)
		}
		encoded = safetext.JSON(encoded)
		var read Letter
		if err := json.Unmarshal(encoded, &read); err != nil || !read.FailedAt.Equal(l.FailedAt) || utf8.ValidString(text) && read.Error != text {
			t.Fatalf("%+v became %s, %v", l, encoded, err)
		}
		if shown := string(encoded) + safetext.Escape(l.Error); strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("%q is not printable", shown)
		}
	})
}
