package consumer

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"
)

func TestVersion1RetryHeaderOpens(t *testing.T) {
	j := job{message: Message{Headers: []Header{{"lastcall-retry", []byte("3@1767225600000")}}}}
	if j.restore("orders"); j.attempts != 3 || j.dueMillis != 1767225600000 {
		t.Errorf("got %d attempts, due at %d", j.attempts, j.dueMillis)
	}
}

func TestVersion1DeadLetterHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := map[string]string{}
		for _, h := range newDeadLetter(Message{Topic: "orders", Partition: 2, Offset: 17, Time: time.UnixMilli(1500)}, "billing", 8, "declined").Headers {
			got[h.Key] = string(h.Value)
		}
		if want := map[string]string{
			"lastcall-version": "1", "lastcall-group": "billing", "lastcall-attempts": "8", "lastcall-error": "declined",
			"lastcall-origin-topic": "orders", "lastcall-origin-partition": "2", "lastcall-origin-offset": "17",
			"lastcall-origin-time": "1970-01-01T00:00:01.5Z", "lastcall-failed-at": "2000-01-01T00:00:00Z",
		}; !maps.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}
