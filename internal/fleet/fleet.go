// Package fleet runs real worker processes for drills and for acceptance
// tests. It starts them, signals them, collects their stop reports, and gives
// them one record to write to.
//
// The parent makes a [Fleet]; a worker calls [Serve] and [Append]. They talk
// through the worker's standard streams, which every platform passes on: input
// is the lifeline to the parent, output is the record, and error carries the
// log and the notices to the parent.
package fleet

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

// closeGrace is how long Close lets workers leave their groups in good order.
const closeGrace = 3 * time.Second

// Fleet is a set of processes that share a record with entries of type E. It is
// safe for concurrent use, until Close.
type Fleet[E any] struct {
	parse func(string) (E, error)
	file  *os.File
	// named is set while the file has a name to remove.
	named bool

	mu        sync.Mutex
	processes []*Process
	entries   []E
	read      int64
}

// New returns a fleet with no process and an empty record. Close it.
//
// parse reads a line that a worker gave to [Append]. It must outpace the load:
// under the race detector on a busy machine, encoding/json does not.
func New[E any](parse func(line string) (E, error)) (*Fleet[E], error) {
	created, err := os.CreateTemp("", "lastcall-record-")
	if err != nil {
		return nil, fmt.Errorf("creating the record: %w", err)
	}
	file, err := os.OpenFile(created.Name(), os.O_RDWR|os.O_APPEND, 0)
	created.Close()
	// Without a name, the file goes with its last user, even after a SIGKILL.
	named := os.Remove(created.Name()) != nil
	if err != nil {
		return nil, fmt.Errorf("creating the record: %w", err)
	}
	return &Fleet[E]{parse: parse, file: file, named: named}, nil
}

// NewAt is [New] for [Command.Plain] workers, which append to the record by its path. Close removes the file.
func NewAt[E any](path string, parse func(line string) (E, error)) (*Fleet[E], error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("creating the record: %w", err)
	}
	return &Fleet[E]{parse: parse, file: file, named: true}, nil
}

// Start starts a worker. It does not wait for it; see [Process.Ready].
func (f *Fleet[E]) Start(c Command) (*Process, error) {
	p, err := start(c, f.file)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", c.Name, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.processes = append(f.processes, p)
	return p, nil
}

// Close stops the workers that still run, kills those that take more than a few
// seconds, waits for them all, and discards the record.
func (f *Fleet[E]) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	// Signals fail only for processes that have exited.
	for _, p := range f.processes {
		_ = p.Signal(Term)
		_ = p.Signal(Cont)
	}
	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	for _, p := range f.processes {
		if _, err := p.Wait(grace); err != nil {
			_ = p.Signal(Kill)
			<-p.exited
		}
	}
	err := f.file.Close()
	if f.named {
		return os.Remove(f.file.Name())
	}
	return err
}
