package consumer

import (
	"maps"
	"slices"
)

// On a broker whose commits hold only an offset, a message that is settled above
// an unsettled one would run again at the next owner. So there the drain goes on
// to run the gaps: the admitted messages below the highest that is settled or under way.

// maxKeyWaiters bounds those that wait for their key, and so the drain that must run them.
const maxKeyWaiters = 64

func (c *Claim) tooManyGaps() bool { return c.assignment.OffsetOnly && c.keyWaiters >= maxKeyWaiters }

func (c *Claim) findGapsEnd() {
	if !c.assignment.OffsetOnly {
		return
	}
	if c.gapsEnd = c.highestSettled; c.pool.breaker.open() { // what is under way is a probe, and will most likely fail
		return
	}
	for _, j := range slices.AppendSeq(append(c.pool.runningJobs(c), c.batch...), maps.Keys(c.writing)) {
		c.gapsEnd = max(c.gapsEnd, j.message.Offset)
	}
}

func (c *Claim) closingGaps() bool {
	return c.state == draining && c.assignment.OffsetOnly && c.work.Err() == nil
}

// makeReady lets an admitted message run. During a drain that is only for a gap.
func (c *Claim) makeReady(j *job) {
	if c.state == active || c.closingGaps() && j.message.Offset < c.gapsEnd {
		c.ready.push(j)
	}
}

// tryGapNow stands in for a back-off during a drain: one more try, at once and
// for free. If that fails too, the commit stays below it, and higher gaps no longer matter.
func (c *Claim) tryGapNow(j *job) {
	if j.lastTry {
		c.gapsEnd = min(c.gapsEnd, j.message.Offset)
		return
	}
	j.lastTry = true
	c.makeReady(j)
	c.schedule()
	c.pool.wakeWorker()
}
