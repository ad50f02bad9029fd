package consumer

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// PartitionStatus is a snapshot of one owned partition.
type PartitionStatus struct {
	Topic     string
	Partition int32
	// Committed is the last offset that the broker accepted.
	Committed int64
	// Buffered counts all unsettled messages in memory. Running, BackingOff and
	// DeadLettering are parts of it.
	Buffered, Running, BackingOff, DeadLettering int
	// Blocked is set while the window is full of messages that cannot run yet,
	// so that the partition is paused. It names the oldest message in their way.
	Blocked *Blocker
	// Err is the failure of the last commit or of a pending dead letter, if any.
	Err error
}

// Blocker is the message that a paused partition waits for.
type Blocker struct {
	Key      []byte
	Offset   int64
	Attempts int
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
		Buffered: c.held, Running: c.running, BackingOff: len(c.backingOff), DeadLettering: len(c.deadLetters),
		Blocked: c.blocker(), Err: c.commitErr,
	}
	for _, err := range c.deadLetters {
		s.Err = cmp.Or(s.Err, err)
	}
	return s
}

func (c *Claim) blocker() *Blocker {
	if c.state != active || !c.ready.empty() || !c.ledgerFull && (!c.windowFull() || !c.fetched.empty()) {
		return nil
	}
	heads := slices.AppendSeq(slices.AppendSeq(c.pool.runningJobs(c), maps.Keys(c.backingOff)), maps.Keys(c.deadLetters))
	if len(heads) == 0 {
		return nil
	}
	j := slices.MinFunc(heads, func(a, b *job) int { return cmp.Compare(a.message.Offset, b.message.Offset) })
	return &Blocker{Key: bytes.Clone(j.message.Key), Offset: j.message.Offset, Attempts: j.attempts}
}

// stall follows how long one message has kept its partition paused.
type stall struct {
	offset int64
	ticks  int
	logged bool
}

// inspect runs at each tick. It logs a pause that a failing or very slow
// message causes, and applies changes of the window and the lease.
func (c *Claim) inspect() {
	const slowTicks = 10
	var blocker *Blocker
	var before, after stall
	c.locked(func() {
		c.wakeIfRoom()
		c.batchDue = c.batchDue || len(c.batch) > 0 && c.linger == nil
		c.schedule()
		c.pool.wakeWorker()

		before = c.stall
		if blocker = c.blocker(); blocker != nil {
			after = stall{offset: blocker.Offset}
			if before.offset == blocker.Offset {
				after = before
			}
			after.ticks++
			after.logged = after.logged || blocker.Attempts > 0 || after.ticks >= slowTicks
		}
		c.stall = after
	})
	switch {
	case after.logged && (!before.logged || before.offset != after.offset):
		c.logger.Warn("partition paused: its window is full behind one key",
			"key", strconv.Quote(string(blocker.Key[:min(len(blocker.Key), 64)])), "offset", blocker.Offset, "attempts", blocker.Attempts)
	case before.logged && !after.logged:
		c.logger.Info("partition no longer waits for that key", "offset", before.offset)
	}
}
