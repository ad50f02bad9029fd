package demo

import "fmt"

// Tally compares a record with what was sent.
type Tally struct {
	Sent int
	// Lost counts the messages that never succeeded.
	Lost int
	// Repeated counts the successes after a message's first.
	Repeated int
	// OutOfOrder counts the messages that first succeeded after a later one of their key.
	OutOfOrder int
}

func (t Tally) String() string {
	return fmt.Sprintf("sent %d  lost %d  repeated %d  out-of-order %d", t.Sent, t.Lost, t.Repeated, t.OutOfOrder)
}

func count(sent int, record []Handled) Tally {
	t := Tally{Sent: sent, Lost: sent}
	seen := make(map[int]bool, sent)
	latest := map[string]int{}
	for _, h := range record {
		if seen[h.ID] {
			t.Repeated++
			continue
		}
		seen[h.ID] = true
		if h.ID < sent {
			t.Lost--
		}
		if h.ID < latest[h.Key] {
			t.OutOfOrder++
		}
		latest[h.Key] = max(latest[h.Key], h.ID)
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
