//go:build unix

// Package record is what the test and its workers share: the events that
// workers record, and the clock that times them.
package record

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// TTL is that of every lease.
const TTL = 2 * time.Second

// The service, and the names of the leases for which its workers contend.
const (
	Service  = "test"
	PlainJob = "job/" + Service + "/plain"
	TxJob    = "job/" + Service + "/tx"
	Lock     = "contended"
)

// Kind says what an event is about.
type Kind string

const (
	// Clock has in Wall what the worker's wall clock said between Since and At.
	Clock Kind = "clock"
	// Start is the start of a run for the tick Wall.
	Start Kind = "start"
	// Working begins the part of a holder's work at which faults are aimed.
	Working Kind = "working"
	// Valid means that the holder was at work at At, and its lease had not ended.
	Valid Kind = "valid"
	// Wrote means that a holder's transaction committed.
	Wrote Kind = "wrote"
	// Refused means that the database itself turned a holder's transaction down.
	Refused Kind = "refused"

	// Acquire is a call of the store, as are Renew and Release. Each is recorded
	// at Since with no Outcome, and again if it returns.
	Acquire Kind = "acquire"
	// Renew is recorded as Acquire is.
	Renew Kind = "renew"
	// Release is recorded as Acquire is.
	Release Kind = "release"
)

// Outcome is the store's answer to a call.
type Outcome int

// A call whose outcome is Unknown may take effect at any later time, or never.
const (
	Unknown Outcome = iota
	Granted
	Denied
)

// Event is one line of the record. Since and At are readings of [Now].
type Event struct {
	Kind                 Kind
	Worker, Name, Holder string
	Outcome              Outcome
	Token                int64
	Wall                 int64 // in Unix nanoseconds
	Since, At            time.Duration
}

const format = "%s %q %q %q %d %d %d %d %d"

// Line is the inverse of [Parse].
func (e Event) Line() string {
	return fmt.Sprintf(format, e.Kind, e.Worker, e.Name, e.Holder, e.Outcome, e.Token, e.Wall, e.Since, e.At)
}

// Parse reads a line of the record.
func Parse(line string) (e Event, err error) {
	_, err = fmt.Sscanf(line, format, &e.Kind, &e.Worker, &e.Name, &e.Holder, &e.Outcome, &e.Token, &e.Wall, &e.Since, &e.At)
	return e, err
}

// Now reads the machine's monotonic clock, which all processes share and no skew touches.
func Now() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		panic(err)
	}
	return time.Duration(now.Nano())
}
