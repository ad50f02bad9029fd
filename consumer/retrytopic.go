package consumer

import (
	"fmt"
	"time"
)

// A retry topic is the group's own. It holds the copies of nacked messages, and replayed dead letters.

// headerRetry is on a copy only while it is in a retry topic. It has the attempts spent, and the next one's time in Unix milliseconds.
const headerRetry, retryFormat = "lastcall-retry", "%d@%d"

func newRetryCopy(m Message, attempts int, delay time.Duration) Message {
	m = withOrigin(m)
	m.Headers = append(m.Headers, Header{headerRetry, fmt.Appendf(nil, retryFormat, attempts, time.Now().Add(delay).UnixMilli())})
	return m
}

// restore makes a message of a retry topic look as it did in its own.
func (j *job) restore(topic string) {
	j.message.Topic = topic
	j.note = j.message.Header(HeaderReplayNote) != nil
	if text := j.message.Header(headerRetry); text != nil {
		var attempts int32 // as in commit metadata
		var due int64
		if _, err := fmt.Sscanf(string(text), retryFormat, &attempts, &due); err == nil && attempts >= 0 { // one that is unreadable runs now
			j.attempts, j.dueMillis = int(attempts), due
		}
		j.failures, j.message.Headers = j.attempts, j.message.headersWithout(headerRetry)
	}
}
