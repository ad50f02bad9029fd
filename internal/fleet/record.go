package fleet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

// Append is called in a worker. It adds entry to the fleet's record as a line of
// JSON. That is one unbuffered write to a file in append mode, so the entries of
// all workers have one order, and survive a SIGKILL once Append has returned.
func Append(entry any) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	// A SIGKILL can cut a write short. The leading newline keeps what it left
	// from spoiling the next entry.
	_, err = os.Stdout.Write(slices.Concat([]byte("\n"), line, []byte("\n")))
	return err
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
	for line := range bytes.Lines(fresh[:bytes.LastIndexByte(fresh, '\n')+1]) {
		if json.Valid(line) { // else blank, or from an Append that never returned
			var entry E
			if err := json.Unmarshal(line, &entry); err != nil {
				return nil, fmt.Errorf("reading the record: %w", err)
			}
			f.entries = append(f.entries, entry)
		}
		f.read += int64(len(line))
	}
	return slices.Clip(f.entries), nil
}
