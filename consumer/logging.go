package consumer

import (
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"
)

const maxErrorText = 1024

// errorText returns an error as one line of valid UTF-8 that is safe in a header or a terminal.
func errorText(err error) string {
	const cutMark = "…"
	text := fmt.Sprint(err) // unlike err.Error(), survives a nil pointer in the interface
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text[:min(len(text), maxErrorText+1)])
	if len(text) <= maxErrorText {
		return text
	}
	return strings.ToValidUTF8(text[:maxErrorText-len(cutMark)], "") + cutMark
}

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
