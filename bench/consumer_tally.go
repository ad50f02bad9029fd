package main

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// tally counts handled messages, and notices any that is skipped, repeated or
// out of key order. Each key has its own counter, so handlers do not contend.
type tally struct {
	handled []atomic.Uint32
	faults  atomic.Int64
	// anyOrder is for a contender that promises no order. Only its commits are checked.
	anyOrder bool
}

func (t *tally) record(value []byte) {
	key, place := decodeValue(value)
	if t.handled[key].Add(1) != place+1 && !t.anyOrder {
		t.faults.Add(1)
	}
}

func (t *tally) total() int { return sum(t.handled) }

func sum(counters []atomic.Uint32) (n int) {
	for i := range counters {
		n += int(counters[i].Load())
	}
	return n
}

// check compares the tally with what a stopped contender committed, by key.
func (t *tally) check(committed []uint32) error {
	if n := t.faults.Load(); n > 0 {
		return fmt.Errorf("%d messages were repeated, or ran out of key order or after a gap", n)
	}
	if slices.Max(committed) == 0 {
		return errors.New("nothing was committed")
	}
	for key, claimed := range committed {
		if handled := t.handled[key].Load(); handled < claimed {
			return fmt.Errorf("key %d: %d messages were committed, but only %d handled", key, claimed, handled)
		}
	}
	return nil
}
