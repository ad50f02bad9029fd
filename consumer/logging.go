package consumer

import (
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/safetext"
)

func errorText(err error) string { return safetext.Error(err, 1024) }

// throttle keeps a flood of failing messages from flooding the log.
type throttle struct {
	mu    sync.Mutex
	since time.Time
	lines int
}

func (t *throttle) allow() bool {
	const linesPerSecond = 20
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.since) >= time.Second {
		t.since, t.lines = time.Now(), 0
	}
	t.lines++
	return t.lines <= linesPerSecond
}
