package drill

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// HeaderID has the [Entry.ID] of a message that a drill sent.
const HeaderID = "lastcall-drill-id"

// Event is what happened to a message.
type Event int

// Each attempt has Began and then, if the handler returns, Succeeded, Failed, or
// Interrupted if a drain or the loss of the partition had cancelled it.
const (
	Succeeded Event = iota
	Began
	Failed
	Interrupted
	DeadLettered
)

// Entry is a line of the run log that all workers share. It has no part of the message's key or value.
type Entry struct {
	// ID counts the messages from 0, in the order in which they were sent.
	ID    int
	Event Event
	// Lane is shared by the messages that must run in order. It is 0 for one that has no order to keep.
	Lane      int64
	Partition int32
	Offset    int64
	Attempt   int
	Worker    string
	At        time.Time
}

// EntriesPath is the file of the entries.
func (p Plan) EntriesPath() string { return filepath.Join(p.Dir, "entries") }

func openLog(path string) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	exitOn(err)
	return file
}

// Record adds the entry, with this worker's name and the time.
func (d *Drill) Record(e Entry) {
	e.Worker, e.At = d.Worker, time.Now()
	exitOn(AppendLine(d.entries, e.line()))
}

// LineEnd marks a line as whole, since a SIGKILL can cut a write short.
const LineEnd = ";\n"

// AppendLine makes one unbuffered write. To a file in append mode, the lines of
// all processes then have one order, and survive a SIGKILL.
func AppendLine(file io.Writer, line string) error {
	// The leading newline keeps the remains of another write from spoiling this one.
	_, err := io.WriteString(file, "\n"+line+LineEnd)
	return err
}

func (e Entry) line() string {
	return fmt.Sprintf("%d %d %d %d %d %d %s %d", e.ID, e.Event, e.Lane, e.Partition, e.Offset, e.Attempt, e.Worker, e.At.UnixNano())
}

// ParseEntry reads a line that [Drill.Record] wrote.
func ParseEntry(line string) (Entry, error) {
	fields := strings.Split(line, " ")
	if len(fields) != 8 {
		return Entry{}, errors.New("it does not have 8 fields")
	}
	var errs []error
	number := func(i int) int64 {
		n, err := strconv.ParseInt(fields[i], 10, 64)
		if err != nil {
			errs = append(errs, err)
		}
		return n
	}
	e := Entry{
		ID: int(number(0)), Event: Event(number(1)), Lane: number(2), Partition: int32(number(3)), Offset: number(4),
		Attempt: int(number(5)), Worker: fields[6], At: time.Unix(0, number(7)),
	}
	return e, errors.Join(errs...)
}
