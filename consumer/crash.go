package consumer

import (
	"context"
	"time"

	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/wait"
)

// A message that kills its process leaves no error to count. So before an owner
// runs anything, it commits a mark, which its progress or its drain erases. A mark
// that is found at a takeover says how the last owners died, and raises the stage.

type stage int64

const (
	unmarked stage = iota
	// diedOnce and diedTwice count the owners that died without moving the committed offset.
	diedOnce
	diedTwice
	// diedRunning names the one message of its partition that was running.
	diedRunning
	// diedAlone names the one message of the whole consumer that was running.
	diedAlone

	stageBits = 3
)

func (s stage) at(offset int64) int64 { return offset<<stageBits | int64(s) }

const (
	// An owner that is wary commits after every few starts, so that the committed offset closes in on the culprit.
	waryStarts, waryTime = 256, 5 * time.Second
	// One that is careful runs a stretch from there one at a time. With slow handlers, the
	// time ends it only once it has covered what may have been running together.
	carefulStarts, carefulTime = 1024, time.Minute

	unlimited    = -1
	crashedError = "it was running alone when the process died, after earlier crashes at this position"
)

// escort is a claim's part in this. It is guarded by the pool's lock.
type escort struct {
	begun bool
	mark  int64
	// starts is how many more messages may start, or unlimited.
	starts int
}

// currentMark returns what a commit of the offset carries.
func (c *Claim) currentMark(offset int64) int64 {
	if e := &c.escort; e.begun && (c.state >= sealed || e.starts == unlimited && offset != e.mark>>stageBits) {
		e.mark = 0
	}
	return c.escort.mark
}

// accompany runs from a claim's first delivery until its messages may start freely.
func (c *Claim) accompany() {
	defer c.allow(unlimited)
	stored := c.assignment.Position
	switch found := stage(stored.Mark & (1<<stageBits - 1)); found {
	case unmarked:
		c.checkpoint(diedOnce.at(stored.Offset), 1)
	case diedOnce:
		c.beWary()
	default:
		c.logger.Error("its last owners died at this position; running messages one at a time to find the cause", "offset", stored.Offset)
		c.beCareful(found, stored.Mark>>stageBits)
	}
}

func (c *Claim) beWary() {
	ctx, cancel := context.WithTimeout(c.work, waryTime)
	defer cancel()
	for going := true; going; {
		mark := diedTwice.at(c.assignment.Position.Offset)
		c.locked(func() {
			if lowest := c.ledger.NextUnsettled(0); lowest != c.assignment.Position.Offset {
				mark = diedOnce.at(lowest)
			}
		})
		c.checkpoint(mark, insistently)
		c.allow(waryStarts)
		going = c.until(ctx, func() bool { return c.escort.starts == 0 })
	}
}

func (c *Claim) beCareful(found stage, suspect int64) {
	ctx, cancel := context.WithTimeout(c.work, carefulTime)
	defer cancel()
	for starts := range carefulStarts {
		var j *job
		var offset int64
		ctx := ctx
		c.locked(func() {
			if starts < 2*c.pool.Concurrency/max(len(c.pool.owned), 1) && starts <= c.pool.Concurrency {
				ctx = c.work
			}
		})
		c.until(ctx, func() bool {
			if j = c.admit(); j != nil {
				offset, j.alone = j.message.Offset, true
				c.ready.pushFront(j)
			}
			return j != nil || c.lag() == 0
		})
		if j == nil {
			break
		}
		switch {
		case offset != suspect || found < diedRunning:
			c.runOne(ctx, diedRunning.at(offset))
		case found == diedRunning:
			c.consumer.exclusively(c.work, c, func() {
				c.runOne(c.work, diedAlone.at(offset))
				c.checkpoint(diedTwice.at(offset), insistently) // it is cleared before anything else starts
			})
		default:
			c.condemn(c.work)
		}
	}
	var lowest int64
	c.locked(func() { lowest = c.ledger.NextUnsettled(0) })
	c.checkpoint(diedOnce.at(lowest), insistently) // so that no message stays under suspicion
}

// runOne starts the first ready message once the mark is stored, and waits for it, however slow it is.
func (c *Claim) runOne(ctx context.Context, mark int64) {
	c.checkpoint(mark, insistently)
	c.allow(1)
	if c.until(ctx, func() bool { return c.escort.starts == 0 }) {
		c.until(c.work, func() bool { return c.running == 0 })
	}
	c.allow(0)
}

// condemn dead-letters the first ready message without running it.
func (c *Claim) condemn(ctx context.Context) {
	var offset int64
	if c.until(ctx, func() bool {
		j := c.ready.pop()
		offset, j.attempts = j.message.Offset, j.attempts+1
		c.giveUp(j, crashedError)
		return true
	}) {
		c.logger.Error("dead-lettering a message that kills the process", "offset", offset)
		c.until(ctx, func() bool { return len(c.writing) == 0 })
	}
}

// exclusively calls do once no other message of the consumer runs, and starts none meanwhile.
func (c *Consumer) exclusively(ctx context.Context, only *Claim, do func()) {
	select {
	case c.exclusiveTurn <- struct{}{}:
		defer func() { <-c.exclusiveTurn }()
	case <-only.draining:
		return
	}
	reserve := func(claim *Claim) {
		for _, p := range c.pools {
			p.mu.Lock()
			p.reservedFor = claim
			p.reconsider()
			p.mu.Unlock()
		}
	}
	reserve(only)
	defer reserve(nil)
	for _, other := range c.currentClaims() {
		other.until(ctx, func() bool { return other.running == 0 })
	}
	if ctx.Err() == nil {
		do()
	}
}

// insistently is a number of tries that outlasts a rebalance. A broker that refuses commits for longer must not stop the work.
const insistently = 10

func (c *Claim) checkpoint(mark int64, tries int) {
	c.locked(func() { c.escort.mark = mark })
	for try := 1; ; try++ {
		// Only the wait is cut short. A commit that was given up could land after a newer one.
		answered := guard.Go(func() error { return c.consumer.commit(c.consumer.ticks) })
		select {
		case <-answered: //nolint:errcheck // The claim keeps its own verdict.
		case <-c.draining:
		case <-time.After(time.Second):
		}
		var over bool
		c.locked(func() { over = c.committed.Mark == mark || c.state != active })
		if over || try == tries || !wait.Sleep(c.work, lastCommitRetry.delay(try)) {
			return
		}
	}
}

func (c *Claim) allow(starts int) {
	c.locked(func() {
		c.escort.starts = starts
		c.schedule()
		c.pool.wakeWorker()
	})
}

// until polls done, under the lock. It reports false once ctx ends or the claim drains.
func (c *Claim) until(ctx context.Context, done func() bool) bool {
	for polls := 1; ctx.Err() == nil; polls++ {
		var going, finished bool
		c.locked(func() {
			going = c.state == active
			finished = going && done()
		})
		if finished || !going {
			return finished
		}
		wait.Sleep(ctx, wait.Backoff(200*time.Microsecond, 20*time.Millisecond, polls))
	}
	return false
}
