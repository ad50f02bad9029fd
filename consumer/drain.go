package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// Revoke drains and commits the partition, and returns within the given time.
// The adapter may then let another member have it.
func (c *Claim) Revoke(within time.Duration) {
	budget, endBudget := lifecycle.NewBudget(within)
	defer endBudget()
	over := false
	c.locked(func() { over, c.endRevoke = c.state == released, endBudget })
	if over {
		return
	}
	s, err := c.consumer.drain([]*Claim{c}, budget)
	if len(s.Interrupted) > 0 || len(s.Abandoned) > 0 || s.WillRepeat > 0 || !s.Committed {
		c.logger.Error("partition handed over uncleanly; some messages may repeat",
			"interrupted", len(s.Interrupted), "abandoned", s.Abandoned, "will_repeat", s.WillRepeat, "committed", s.Committed, "error", err)
		return
	}
	c.logger.Info("partition handed over", "finished", s.Finished, "handed_over", s.HandedOver)
}

// Lose ends the claim at once, because another member may own the partition.
// Handlers are cancelled and nothing more is committed. It does not block.
func (c *Claim) Lose(cause error) {
	c.locked(func() {
		if c.state == released {
			return
		}
		c.commitErr = fmt.Errorf("%w: %w", ErrPartitionLost, cause)
		c.pause()
		c.seal(c.commitErr)
		c.release()
	})
}

// drain is the only way in which claims are given up in good order. A stop and
// a revoke may drain the same claim at once; the earlier deadline then applies.
func (c *Consumer) drain(claims []*Claim, b lifecycle.Budget) (lifecycle.Summary, error) {
	var s lifecycle.Summary
	phase := func(name string, do func()) {
		began := time.Now()
		do()
		s.Phases = append(s.Phases, lifecycle.Phase{Name: name, Duration: time.Since(began)})
	}
	each := func(do func(*Claim)) {
		for _, claim := range claims {
			claim.locked(func() { do(claim) })
		}
	}
	await := func(limit context.Context, event func(*Claim) <-chan struct{}) {
		for _, claim := range claims {
			select {
			case <-event(claim):
			case <-limit.Done():
			}
		}
	}

	phase("pause", func() {
		each(func(c *Claim) {
			if c.releasedBefore = c.state == released; c.releasedBefore { // its counts are not this drain's
				c.finished, c.interrupted, c.deadLetterErr, c.held = 0, nil, nil, c.running
			}
			c.pause()
		})
	})
	phase("drain", func() {
		await(b.Work, func(c *Claim) <-chan struct{} { return c.idle })
		each(func(c *Claim) {
			c.endWork(lifecycle.ErrDrainDeadline)
			c.dropUnstarted()
			c.signalProgress()
		})
		await(b.Settle, func(c *Claim) <-chan struct{} { return c.idle })
	})
	phase("settle", func() {
		await(b.Settle, func(c *Claim) <-chan struct{} { return c.settled })
		each(func(c *Claim) {
			c.resend = c.resend || c.doubted && c.state < sealed
			c.seal(lifecycle.ErrDrainDeadline)
			c.account(&s)
		})
	})
	var commitErr, deadLetterErr error
	phase("commit", func() {
		c.commitLast(b.Commit, claims)
		each(func(c *Claim) {
			position, _ := c.uncommitted()
			if position.Mark = c.committed.Mark; position != c.committed || c.resend { // a mark that is left repeats nothing
				s.Uncommitted = append(s.Uncommitted, c.at(position.Offset))
				commitErr = cmp.Or(commitErr, c.commitErr, errCommitUnanswered)
			}
			deadLetterErr = cmp.Or(deadLetterErr, c.deadLetterErr)
			c.release()
		})
	})
	s.Committed = len(s.Uncommitted) == 0
	for _, list := range [][]lifecycle.Work{s.Interrupted, s.Abandoned, s.Uncommitted} {
		slices.SortFunc(list, func(a, b lifecycle.Work) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
		})
	}
	return s, errors.Join(commitErr, deadLetterErr)
}

func (c *Claim) locked(do func()) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	do()
}

// pause starts nothing more, but for gaps and a batch that is forming. What waits stays unsettled, for the next owner.
func (c *Claim) pause() {
	if c.state != active {
		return
	}
	c.applySkip()
	c.findGapsEnd()
	c.state = draining
	close(c.draining)
	wasReady := c.ready
	c.fetched, c.ready, c.lanes = queue{}, queue{}, nil
	for !wasReady.empty() {
		c.makeReady(wasReady.pop())
	}
	for j, timer := range c.backingOff {
		timer.Stop()
		c.tryGapNow(j)
	}
	c.backingOff = nil
	c.flushBatch()
	c.signalProgress()
}

func (c *Claim) dropUnstarted() {
	c.ready = queue{}
	c.dropBatch()
}

// endAttempt frees w, after its messages have been settled or passed on.
func (c *Claim) endAttempt(w *worker) {
	c.running -= len(w.jobs)
	clear(w.jobs)
	w.jobs, w.claim, w.ctx = w.jobs[:0], nil, nil
	c.signalProgress()
}

func (c *Claim) signalProgress() {
	if c.state == active || c.running > 0 || len(c.batch) > 0 || !c.ready.empty() || c.closingGaps() && len(c.writing) > 0 {
		return
	}
	closeOnce(c.idle)
	if len(c.writing) == 0 {
		closeOnce(c.settled)
	}
}

func closeOnce(event chan struct{}) {
	select {
	case <-event:
	default:
		close(event)
	}
}

// interrupt leaves a message that was under way to the next owner. It spends no attempt.
func (c *Claim) interrupt(j *job) {
	c.interrupted = append(c.interrupted, c.at(j.message.Offset))
	c.held--
}

// seal fixes the ledger for the last commit, and cancels what is still under way.
func (c *Claim) seal(cause error) {
	c.state = max(c.state, sealed)
	c.endWork(cause)
	c.endWrites(cause)
	c.dropUnstarted()
	for j := range c.writing {
		c.interrupt(j)
	}
	clear(c.writing)
	c.signalProgress()
}

func (c *Claim) account(s *lifecycle.Summary) {
	s.Finished += c.finished
	if c.assignment.OffsetOnly && !c.releasedBefore && c.highestSettled > c.ledger.NextUnsettled(0) {
		s.WillRepeat += int(c.ledger.SettledAbove())
	}
	s.HandedOver += c.held - c.running
	s.Interrupted = append(s.Interrupted, c.interrupted...)
	for _, j := range c.pool.runningJobs(c) {
		s.Abandoned = append(s.Abandoned, c.at(j.message.Offset))
	}
}

func (c *Claim) release() {
	if c.state != released {
		c.state = released
		delete(c.pool.owned, c)
		c.pool.divideBuffer()
		if c.endRevoke != nil {
			c.endRevoke()
		}
	}
}
