package ack

import (
	"cmp"
	"slices"
	"time"
)

// Position is what a commit stores for one partition.
type Position struct {
	// Offset is the lowest unsettled offset, or the next to be delivered.
	Offset int64
	// Metadata says what is settled above Offset. It is ASCII, and empty when there is nothing to say.
	Metadata string
	// Mark is a number, not negative, that the runtime uses to notice a crash. The ledger leaves it zero.
	Mark int64
}

// Failure is the retry state of an unsettled message.
type Failure struct {
	Attempts int
	NextTry  time.Time
}

// Admission is the ledger's answer to a delivered offset.
type Admission int

const (
	// Admitted means that the message must be handled, and then settled.
	Admitted Admission = iota
	// AlreadySettled means that an earlier owner settled the message.
	AlreadySettled
	// Full means that the metadata could outgrow its limit. Offer the same
	// offset again once another has settled.
	Full
)

// Ledger tracks which offsets of one partition are settled. Offsets need not be
// consecutive: one that is never delivered holds nothing back. Its size follows
// the number of unsettled offsets, not their span. It is not safe for concurrent use.
type Ledger struct {
	// open lists admitted offsets in rising order. Settled entries are removed
	// lazily, but the first is always unsettled.
	open      []entry
	unsettled int // entries of open that are not settled
	// inherited lists what an earlier owner left unsettled and has not been
	// delivered again yet. All of it lies above open.
	inherited []int64
	// Every offset below end that is in neither list is settled.
	end      int64
	failures map[int64]Failure
}

type entry struct {
	offset  int64
	settled bool
}

// Resume opens a ledger at a committed position. Metadata that it does not
// recognise, or that was written for another offset, is ignored, which can
// repeat messages but not lose them.
func Resume(p Position) *Ledger {
	s, ok := decode(p)
	if !ok {
		s = snapshot{end: p.Offset, failures: map[int64]Failure{}}
	}
	return &Ledger{inherited: s.unsettled, end: s.end, failures: s.failures}
}

// Admit records a delivery. Offsets must be offered in rising order.
func (l *Ledger) Admit(offset int64) Admission {
	l.Advance(offset)
	switch {
	case len(l.inherited) > 0 && l.inherited[0] == offset:
		l.inherited = l.inherited[1:]
	case offset < l.end:
		return AlreadySettled
	case l.unsettled > 0 && !fits(l.unsettled+1, offset+1-l.open[0].offset):
		return Full
	default:
		l.end = offset + 1
	}
	l.open = append(l.open, entry{offset: offset})
	l.unsettled++
	return Admitted
}

// Advance records that nothing more will be delivered below offset, as after a
// transaction marker, compaction or retention.
func (l *Ledger) Advance(offset int64) {
	for len(l.inherited) > 0 && l.inherited[0] < offset {
		delete(l.failures, l.inherited[0])
		l.inherited = l.inherited[1:]
	}
	l.end = max(l.end, offset)
}

// Settle marks an admitted offset as done. It ignores any other offset.
func (l *Ledger) Settle(offset int64) {
	i, ok := l.find(offset)
	if !ok {
		return
	}
	l.open[i].settled = true
	l.unsettled--
	if len(l.failures) > 0 {
		delete(l.failures, offset)
	}
	switch {
	case l.unsettled == 0:
		l.open = l.open[:0]
	case len(l.open) > 2*l.unsettled+16:
		l.open = slices.DeleteFunc(l.open, func(e entry) bool { return e.settled })
	default:
		for l.open[0].settled {
			l.open = l.open[1:]
		}
	}
}

// Fail records the retry state of an admitted, unsettled offset, so that the
// next owner carries on from it.
func (l *Ledger) Fail(offset int64, f Failure) {
	if _, ok := l.find(offset); ok {
		l.failures[offset] = f
	}
}

// Failure returns the retry state of an offset, or the zero value if it has not failed.
func (l *Ledger) Failure(offset int64) Failure { return l.failures[offset] }

// NextUnsettled returns the lowest offset, from the given one up, that is not
// known to be settled.
func (l *Ledger) NextUnsettled(from int64) int64 {
	i, _ := l.find(from)
	for _, e := range l.open[i:] {
		if !e.settled {
			return e.offset
		}
	}
	if i, _ := slices.BinarySearch(l.inherited, from); i < len(l.inherited) {
		return l.inherited[i]
	}
	return max(from, l.end)
}

// SettledAbove returns how many offsets are settled or absent between the lowest
// unsettled one and the highest admitted: at most what a commit without metadata repeats.
func (l *Ledger) SettledAbove() int64 {
	if l.unsettled == 0 {
		return 0
	}
	return l.end - l.open[0].offset - int64(l.unsettled)
}

// Position returns what to commit now.
func (l *Ledger) Position() Position {
	unsettled := make([]int64, 0, l.unsettled+len(l.inherited))
	for _, e := range l.open {
		if !e.settled {
			unsettled = append(unsettled, e.offset)
		}
	}
	return encode(snapshot{append(unsettled, l.inherited...), l.end, l.failures})
}

// find returns where offset is, or would be, in open, and whether it is there unsettled.
func (l *Ledger) find(offset int64) (int, bool) {
	i, ok := slices.BinarySearchFunc(l.open, offset, func(e entry, o int64) int { return cmp.Compare(e.offset, o) })
	return i, ok && !l.open[i].settled
}
