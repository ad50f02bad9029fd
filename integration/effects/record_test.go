package effects

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// outcome is what the store made of one attempt.
type outcome int

const (
	applied   outcome = iota // acked by a process that has run the handler on the event
	duplicate                // acked by one that has not
	postponed                // failed, for free
	failed
)

// entry is a line of the fleet's record. The record times the faults and shows
// that they hit; effects are judged from the database and the broker alone.
type entry struct {
	at                time.Time
	pid               int
	event             event
	partition, offset int
	attempt           int
	outcome           outcome
}

func (e entry) acked() bool { return e.outcome == applied || e.outcome == duplicate }

func (e entry) line() string {
	return fmt.Sprint(e.at.UnixMilli(), e.pid, e.event, e.partition, e.offset, e.attempt, e.outcome)
}

func parseEntry(line string) (_ entry, err error) {
	var n [7]int
	fields := strings.Fields(line)
	if len(fields) != len(n) {
		return entry{}, fmt.Errorf("malformed entry %q", line)
	}
	for i, field := range fields {
		if n[i], err = strconv.Atoi(field); err != nil {
			return entry{}, err
		}
	}
	return entry{time.UnixMilli(int64(n[0])), n[1], event(n[2]), n[3], n[4], n[5], outcome(n[6])}, nil
}
