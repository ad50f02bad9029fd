package demo

import (
	"fmt"

	"github.com/lastcall/lastcall/internal/drill"
)

// Tally compares a record with what was sent.
type Tally struct {
	Sent int `json:"sent"`
	// Lost counts the messages that neither succeeded nor were dead-lettered.
	Lost int `json:"lost"`
	// Repeated counts the successes after a message's first.
	Repeated int `json:"repeated"`
	// OutOfOrder counts the messages that first succeeded after a later one of their lane.
	OutOfOrder int `json:"out_of_order"`
	// DeadLettered counts the messages that were, and never succeeded.
	DeadLettered int `json:"dead_lettered"`
}

func (t Tally) String() string {
	return fmt.Sprintf("sent %d  lost %d  repeated %d  out-of-order %d", t.Sent, t.Lost, t.Repeated, t.OutOfOrder)
}

// counter follows a record as it grows.
type counter struct {
	read                 int
	ended                map[int]drill.Event // Succeeded or DeadLettered, by ID
	latest               map[int64]int       // by lane
	began, returned      map[string]int      // attempts, by worker
	succeeded, failures  int
	repeated, outOfOrder int
}

func newCounter() *counter {
	return &counter{ended: map[int]drill.Event{}, latest: map[int64]int{}, began: map[string]int{}, returned: map[string]int{}}
}

// follow takes the whole record, and counts what is new in it.
func (c *counter) follow(record []drill.Entry) {
	for _, e := range record[c.read:] {
		end, ended := c.ended[e.ID]
		switch e.Event {
		case drill.Began:
			c.began[e.Worker]++
		case drill.Interrupted:
			c.returned[e.Worker]++
		case drill.Failed:
			c.returned[e.Worker]++
			c.failures++
		case drill.DeadLettered:
			if !ended {
				c.ended[e.ID] = drill.DeadLettered
			}
		case drill.Succeeded:
			c.returned[e.Worker]++
			if ended && end == drill.Succeeded {
				c.repeated++
				continue
			}
			c.ended[e.ID] = drill.Succeeded
			c.succeeded++
			if e.Lane != 0 && e.ID < c.latest[e.Lane] {
				c.outOfOrder++
			}
			c.latest[e.Lane] = max(c.latest[e.Lane], e.ID)
		}
	}
	c.read = len(record)
}

func (c *counter) onlyFailures() bool { return c.failures > 0 && c.succeeded == 0 }

func (c *counter) tally(sent int) Tally {
	t := Tally{Sent: sent, Repeated: c.repeated, OutOfOrder: c.outOfOrder}
	for id := range sent {
		if end, ended := c.ended[id]; !ended {
			t.Lost++
		} else if end == drill.DeadLettered {
			t.DeadLettered++
		}
	}
	return t
}

// compare counts the rows that repeat another, and the numbers from first to last that have no row.
func compare(rows []int, first, last int) (repeats, missing int) {
	seen := map[int]bool{}
	for _, n := range rows {
		if seen[n] {
			repeats++
		}
		seen[n] = true
	}
	for n := first; n <= last; n++ {
		if !seen[n] {
			missing++
		}
	}
	return repeats, missing
}
