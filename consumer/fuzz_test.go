package consumer

import (
	"math"
	"testing"
	"time"
)

func FuzzRetryHeader(f *testing.F) {
	for _, header := range []string{"3@1767225600000", "", "3@", "-1@1", "9223372036854775807@1"} {
		f.Add([]byte(header), uint16(3))
	}
	f.Fuzz(func(t *testing.T, header []byte, attempts uint16) {
		j := job{message: Message{Topic: "orders.retry", Headers: []Header{{headerRetry, header}}}}
		j.restore("orders")
		// Commit metadata holds no other count, and is ignored as a whole if it has one.
		if j.attempts < 0 || j.attempts > math.MaxInt32 || j.message.Header(headerRetry) != nil {
			t.Fatalf("%q gave %d attempts and the headers %q", header, j.attempts, j.message.Headers)
		}

		earliest := time.Now().Add(time.Hour).UnixMilli()
		again := job{message: newRetryCopy(j.message, int(attempts), time.Hour)}
		if again.restore("orders"); again.attempts != int(attempts) || again.dueMillis < earliest {
			t.Fatalf("a copy after %d attempts has %d, and is due at %d", attempts, again.attempts, again.dueMillis)
		}
	})
}
