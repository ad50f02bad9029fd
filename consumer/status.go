package consumer

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// PartitionStatus is a snapshot of one owned partition.
type PartitionStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Committed is the last position that the broker accepted: everything below it is settled.
	Committed int64 `json:"committed"`
	// Lag is the offsets from the lowest unsettled one to the log's end, which is read at least every few seconds.
	Lag int64 `json:"lag"`
	// Buffered counts all unsettled messages in memory. Running, BackingOff and Writing are parts of it.
	Buffered   int `json:"buffered"`
	Running    int `json:"running"`
	BackingOff int `json:"backing_off"`
	// Writing counts those whose dead letter or retry copy the broker has yet to confirm.
	Writing int `json:"writing"`
	// Paused is set between [Consumer.Pause] and [Consumer.Resume].
	Paused bool `json:"paused"`
	// Outage is set while the topic only probes; see [Topic.MaxOutage].
	Outage bool `json:"outage"`
	// Stalled is set once it has had a backlog, and settled nothing, for the topic's Timeout, and at least 30 s.
	Stalled bool `json:"stalled"`
	// Blocked is set while the window is full of messages that cannot run yet,
	// so that nothing more is fetched. It names the oldest message in their way.
	Blocked *Blocker `json:"blocked,omitempty"`
	// Err is the failure of the last commit, the last fetch or a pending dead letter, if any.
	Err error `json:"-"`
}

// Blocker is the message that a blocked partition waits for.
type Blocker struct {
	Key      []byte `json:"-"`
	Offset   int64  `json:"offset"`
	Attempts int    `json:"attempts"`
}

// Activity implements [lifecycle.Observable].
func (c *Consumer) Activity() lifecycle.Activity {
	type detail struct {
		PartitionStatus
		Error string `json:"error,omitempty"`
	}
	var a lifecycle.Activity
	details := []detail{}
	for _, p := range c.Status() {
		d := detail{PartitionStatus: p}
		if p.Err != nil {
			d.Error = errorText(p.Err)
		}
		details = append(details, d)
		a.InFlight += p.Running
		if p.Stalled {
			a.Stalled = append(a.Stalled, fmt.Sprintf("%s/%d", p.Topic, p.Partition))
		}
	}
	a.Detail = details
	return a
}

// Status returns the partitions that the consumer owns now, in order.
func (c *Consumer) Status() []PartitionStatus {
	var all []PartitionStatus
	for _, claim := range c.currentClaims() {
		claim.locked(func() {
			if claim.state != released {
				all = append(all, claim.status())
			}
		})
	}
	return all
}

func (c *Claim) status() PartitionStatus {
	s := PartitionStatus{
		Topic: c.assignment.Topic, Partition: c.assignment.Partition, Committed: c.committed.Offset,
		Lag: c.lag(), Buffered: c.held, Running: c.running, BackingOff: len(c.backingOff), Writing: len(c.writing),
		Paused: c.pool.paused, Outage: c.pool.breaker.open(), Stalled: c.progress.stalled, Blocked: c.blocker(), Err: cmp.Or(c.commitErr, c.fetchErr),
	}
	for _, err := range c.writing {
		s.Err = cmp.Or(s.Err, err)
	}
	return s
}

// Fetched tells the claim where the log ends, or why it cannot be read. The
// adapter calls it after each fetch, and every few seconds while there is no Room.
func (c *Claim) Fetched(end int64, err error) {
	c.locked(func() {
		if c.fetchErr = err; err == nil {
			c.logEnd = end
		}
	})
}

func (c *Claim) lag() int64 {
	c.applySkip()
	return max(c.logEnd-c.ledger.NextUnsettled(0), int64(c.held))
}

// progress follows whether a partition moves.
type progress struct {
	lowest  int64 // unsettled offset
	settles int
	at      time.Time
	stalled bool
}

func (c *Claim) noteProgress() {
	const soonestStall = 30 * time.Second
	idle := c.lag() == 0 && c.fetchErr == nil || c.state != active || c.pool.paused || c.awaitsRetries()
	if lowest := c.ledger.NextUnsettled(0); idle || c.progress.at.IsZero() || lowest != c.progress.lowest || c.settles != c.progress.settles {
		c.progress = progress{lowest: lowest, settles: c.settles, at: time.Now()}
	}
	c.progress.stalled = time.Since(c.progress.at) >= max(c.pool.Timeout, soonestStall)
}

// awaitsRetries reports that a retry topic's partition has nothing to do until a delay ends, which is its purpose.
func (c *Claim) awaitsRetries() bool {
	return c.assignment.RetryOf != "" && len(c.backingOff) > 0 && c.running == 0 && len(c.writing) == 0 && c.fetchErr == nil
}

func (c *Claim) blocker() *Blocker {
	if c.state != active || c.awaitsRetries() || !c.ready.empty() || !c.ledgerFull && (!c.windowFull() || !c.fetched.empty()) {
		return nil
	}
	heads := slices.AppendSeq(slices.AppendSeq(c.pool.runningJobs(c), maps.Keys(c.backingOff)), maps.Keys(c.writing))
	if len(heads) == 0 {
		return nil
	}
	j := slices.MinFunc(heads, func(a, b *job) int { return cmp.Compare(a.message.Offset, b.message.Offset) })
	return &Blocker{Key: bytes.Clone(j.message.Key), Offset: j.message.Offset, Attempts: j.attempts}
}

// blockage follows how long one message has kept its partition blocked.
type blockage struct {
	offset int64
	ticks  int
	logged bool
}

// inspect runs at each tick. It logs a blockage that a failing or very slow
// message causes, and applies changes of the window and the lease.
func (c *Claim) inspect() {
	const slowTicks = 10
	var blocker *Blocker
	var before, after blockage
	var stalls bool
	c.locked(func() {
		c.pool.spare = queue{}
		c.wakeIfRoom()
		c.batchDue = c.batchDue || len(c.batch) > 0 && c.linger == nil
		c.schedule()
		c.pool.wakeWorker()

		before = c.blockage
		if blocker = c.blocker(); blocker != nil {
			after = blockage{offset: blocker.Offset}
			if before.offset == blocker.Offset {
				after = before
			}
			after.ticks++
			after.logged = after.logged || blocker.Attempts > 0 || after.ticks >= slowTicks
		}
		c.blockage = after

		wasStalled := c.progress.stalled
		c.noteProgress()
		stalls = c.progress.stalled && !wasStalled
	})
	if stalls {
		c.logger.Warn("partition has a backlog but makes no progress")
	}
	switch {
	case after.logged && (!before.logged || before.offset != after.offset):
		c.logger.Warn("partition blocked: its window is full behind one key",
			"key", strconv.Quote(string(blocker.Key[:min(len(blocker.Key), 64)])), "offset", blocker.Offset, "attempts", blocker.Attempts)
	case before.logged && !after.logged:
		c.logger.Info("partition no longer waits for that key", "offset", before.offset)
	}
}
