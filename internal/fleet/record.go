package fleet

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/internal/drill"
)

// Append is called in a worker. It adds a line, which may hold no newline or
// semicolon, to the fleet's record. That is one unbuffered write to a file in
// append mode, so the lines of all workers have one order, and survive a SIGKILL
// once Append has returned.
func Append(line string) error {
	if strings.ContainsAny(line, drill.LineEnd) {
		return fmt.Errorf("the record cannot hold the newline or semicolon in %q", line)
	}
	return drill.AppendLine(os.Stdout, line)
}

// Record returns every entry so far, in the order in which they were appended.
// It reads only what is new, so it is cheap to poll. Do not change the result.
func (f *Fleet[E]) Record() ([]E, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fresh, err := io.ReadAll(io.NewSectionReader(f.file, f.read, math.MaxInt64-f.read))
	if err != nil {
		return nil, fmt.Errorf("reading the record: %w", err)
	}
	for line := range strings.Lines(string(fresh)) {
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		if text, whole := strings.CutSuffix(line, drill.LineEnd); whole {
			entry, err := f.parse(text)
			if err != nil {
				return nil, fmt.Errorf("reading the record's line %q: %w", text, err)
			}
			f.entries = append(f.entries, entry)
		}
		f.read += int64(len(line))
	}
	return slices.Clip(f.entries), nil
}
