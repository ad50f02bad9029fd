package consumer

import (
	"context"
	"hash/maphash"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/lifecycle"
)

// Claim is the runtime's side of one assigned partition, for adapters. The
// adapter feeds it with Deliver while it has Room, and ends it with Revoke or Lose.
type Claim struct {
	// A message's path reads down this file: Deliver, admit, settle. flow.go says
	// when it may start, pool.go runs it, failure.go takes it when it fails, and
	// commit.go stores the ledger.

	consumer   *Consumer
	pool       *pool
	assignment Assignment
	logger     *slog.Logger

	// work is the parent of every attempt. writes, for dead letters, outlives it.
	work, writes       context.Context
	endWork, endWrites context.CancelCauseFunc
	// These close in order during a drain: it has begun; no handler runs; no dead letter is pending either.
	draining, idle, settled chan struct{}

	// The rest is guarded by pool.mu.
	state  claimState
	ledger *ack.Ledger
	// fetched is not in the ledger yet. A message is admitted only when a worker
	// is free for it, which keeps the ledger, and so the commit metadata, small.
	fetched queue
	skipTo  int64
	// ready is admitted, and its turn has come after waiting for its key or its back-off.
	ready queue
	// lanes has the last admitted message of each busy lane.
	lanes      map[uint64]*job
	backingOff map[*job]*time.Timer
	writing    map[*job]error // dead letters and requeues; with the error of the last write, if it failed
	running    int            // messages

	batch    []*job // forming
	batchDue bool
	linger   *time.Timer

	held, heldBytes int // delivered and not settled
	typicalSize     int
	highestSettled  int64
	keyWaiters      int
	gapsEnd         int64 // set when a drain begins
	ledgerFull      bool
	starved         bool // the adapter waits for Wake

	escort escort
	// These are the breaker's. Messages below vouchedEnd were admitted when it last closed.
	admittedEnd, vouchedEnd int64
	probeDue                bool
	probes                  int

	waiting   bool // for the handlers of this process's previous claim on the partition
	scheduled bool // in the pool's rotation
	nextTurn  *Claim

	attempt      context.Context
	attemptUntil time.Duration

	committed ack.Position
	commitErr error
	// doubted is set once a commit has failed. It may yet arrive, after a newer
	// one, so the last commit is then resent even if the position is unchanged.
	// Any commit sets it where only an offset is stored: a crash of RocketMQ forgets recent ones.
	doubted, resend bool

	logEnd   int64
	fetchErr error
	settles  int
	progress progress
	blockage blockage

	// endRevoke cuts a revoke short once a stop or a loss has released the claim.
	endRevoke      func()
	releasedBefore bool
	finished       int // since the drain began
	interrupted    []lifecycle.Work
	deadLetterErr  error
}

type claimState int

const (
	active   claimState = iota
	draining            // nothing new starts
	sealed              // results are discarded; the last commit is under way
	released            // nothing is committed any more
)

func newClaim(consumer *Consumer, p *pool, a Assignment) *Claim {
	c := &Claim{
		consumer: consumer, pool: p, assignment: a,
		logger:   consumer.logger.With("topic", a.Topic, "partition", a.Partition),
		draining: make(chan struct{}), idle: make(chan struct{}), settled: make(chan struct{}),
		ledger:     ack.Resume(a.Position),
		lanes:      map[uint64]*job{},
		backingOff: map[*job]*time.Timer{}, writing: map[*job]error{},
		typicalSize: 1024,
	}
	c.committed = c.ledger.Position()
	c.committed.Mark, c.escort.mark = a.Position.Mark, a.Position.Mark
	c.work, c.endWork = context.WithCancelCause(drain.With(consumer.observer.Into(context.Background()), c.draining))
	c.writes, c.endWrites = context.WithCancelCause(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owned[c] = struct{}{}
	p.divideBuffer()
	return c
}

// follow holds the claim back while the cancelled handlers of an earlier one
// return, so that a key does not overlap itself when a lost partition comes straight back.
func (c *Claim) follow(earlier *Claim) {
	c.locked(func() { c.waiting = true })
	go func() {
		select {
		case <-earlier.idle:
		case <-time.After(time.Second):
		case <-c.draining:
		}
		c.locked(func() {
			c.waiting = false
			c.schedule()
			c.pool.wakeWorker()
		})
	}()
}

// Room returns about how many bytes are worth fetching now. While it is zero
// the adapter must not fetch; [Assignment.Wake] says when to ask again.
func (c *Claim) Room() int {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if c.state != active {
		return 0
	}
	if c.starved = c.windowFull(); c.starved {
		return 0
	}
	window := c.pool.window
	return min(window.Bytes/c.typicalSize+1, window.Messages) * c.typicalSize
}

func (c *Claim) windowFull() bool {
	return c.held >= c.pool.window.Messages || c.heldBytes >= c.pool.window.Bytes
}

// sharedSpace is the most that small messages share of one allocation, and so what one that waits can pin.
const sharedSpace = 2048

// Deliver takes one or more fetched messages, in rising order of offset, and
// does not block. It copies them, so that one waiting message does not pin a
// whole fetch. It returns the offset to fetch next, which passes over what an
// earlier owner settled. A message's Attempt is the attempts that it has had, if
// the broker counts them. Calls must not overlap.
func (c *Claim) Deliver(messages []Message) (next int64) {
	var batch, spare queue
	c.locked(func() { spare, c.pool.spare = c.pool.spare, queue{} })
	var space []byte
	bytes := 0
	for i := range messages {
		j := spare.popOrNew()
		if j.size = messages[i].size(); space == nil || j.size > cap(space)-len(space) {
			space = make([]byte, 0, j.size*min(len(messages)-i, sharedSpace/max(j.size, 1)))
		}
		space = j.message.copyOf(&messages[i], space)
		j.attempts, j.failures = j.message.Attempt, j.message.Attempt
		if c.assignment.RetryOf != "" {
			j.restore(c.assignment.RetryOf)
		}
		j.lane = c.laneOf(j.message.Key)
		bytes += j.size
		batch.push(j)
	}
	next = batch.tail.message.Offset + 1

	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.pool.spare.append(spare)
	if c.state == active {
		c.fetched.append(batch)
		c.held += len(messages)
		c.heldBytes += bytes
		c.pool.counts.consumed += int64(len(messages))
		if !c.escort.begun {
			c.escort.begun = true
			go c.accompany()
		}
		const framing = 16
		c.typicalSize = bytes/len(messages) + framing
		c.schedule()
		c.pool.wakeWorker()
	}
	return c.ledger.NextUnsettled(next)
}

// Pending returns how many delivered messages are not settled.
func (c *Claim) Pending() (n int) {
	c.locked(func() { n = c.held })
	return n
}

// Skip tells the claim that the log has nothing more to deliver below offset.
// The commit can then pass transaction markers, aborted records and deleted ones.
func (c *Claim) Skip(offset int64) {
	c.locked(func() { c.skipTo = offset })
}

// applySkip waits until everything fetched has been admitted.
func (c *Claim) applySkip() {
	if c.state == active && c.fetched.empty() {
		c.ledger.Advance(c.skipTo)
	}
}

var laneSeed = maphash.MakeSeed()

// laneOf gives each key a lane of its own. Two keys whose 64-bit hashes collide
// would merely take turns.
func (c *Claim) laneOf(key []byte) uint64 {
	switch {
	case c.pool.Ordering == OrderByPartition:
		return 1
	case c.pool.Ordering == OrderNone || key == nil:
		return 0
	}
	return maphash.Bytes(laneSeed, key) | 1
}

// schedule enters the claim in the pool's rotation if it may have a message to run.
func (c *Claim) schedule() {
	if !c.scheduled && !c.waiting && (c.batchDue || !c.ready.empty() || !c.fetched.empty() && !c.ledgerFull) {
		c.pool.enqueue(c)
	}
}

// admit returns a message whose turn has come, if there is one.
func (c *Claim) admit() *job {
	if !c.ready.empty() {
		return c.ready.pop()
	}
	for !c.fetched.empty() {
		admission := ack.Full
		if !c.tooManyGaps() {
			admission = c.ledger.Admit(c.fetched.head.message.Offset)
		}
		if c.ledgerFull = admission == ack.Full; c.ledgerFull {
			break
		}
		j := c.fetched.pop()
		if admission == ack.AlreadySettled {
			c.discard(j)
			continue
		}
		c.admittedEnd = j.message.Offset + 1
		if j.note {
			j.lane = 0
			c.settle(j)
			continue
		}
		if j.lane != 0 {
			last := c.lanes[j.lane]
			c.lanes[j.lane] = j
			if last != nil {
				last.behind = j
				c.keyWaiters++
				continue
			}
		}
		if c.due(j) {
			return j
		}
	}
	return nil
}

// due reports whether the first message of a lane may run now. If an earlier
// owner left it in back-off, or it is from a retry topic, it waits out the rest.
func (c *Claim) due(j *job) bool {
	inherited := c.ledger.Failure(j.message.Offset)
	if inherited.NextTry.IsZero() {
		if j.dueMillis == 0 {
			return true
		}
		inherited = ack.Failure{Attempts: j.attempts, NextTry: time.UnixMilli(j.dueMillis)}
	}
	j.attempts, j.failures, j.alone = inherited.Attempts, inherited.Attempts, true
	c.backOff(j, time.Until(inherited.NextTry))
	return false
}

// attemptContext returns the context for an attempt that starts now. Attempts
// that start within 2% of the timeout share one, which spares each a timer.
func (c *Claim) attemptContext() context.Context {
	if now := c.pool.now.Sub(c.pool.born); c.attempt == nil || now > c.attemptUntil {
		timeout := c.pool.Timeout
		c.attemptUntil = now + timeout/50
		ctx, cancel := context.WithTimeoutCause(c.work, max(timeout, timeout+timeout/50), ErrTimeout)
		context.AfterFunc(ctx, cancel) // no sooner: attempts that share it may still run
		c.attempt = ctx
	}
	return c.attempt
}

func (c *Claim) succeed(j *job) {
	if c.state < sealed {
		c.pool.counts.outcomes[ack.Acked]++
	}
	c.pool.noteSuccess()
	c.settle(j)
}

// settle records that a message is done, and lets the next of its lane run.
func (c *Claim) settle(j *job) {
	if c.state >= sealed {
		c.interrupt(j)
		return
	}
	c.ledger.Settle(j.message.Offset)
	c.settles++
	c.highestSettled = max(c.highestSettled, j.message.Offset)
	c.ledgerFull = false
	if c.state == draining {
		c.finished++
	}
	if j.behind == nil {
		delete(c.lanes, j.lane)
	} else if c.keyWaiters--; c.due(j.behind) {
		c.makeReady(j.behind)
	}
	c.discard(j)
	c.schedule()
}

// discard frees a message's place in the window.
func (c *Claim) discard(j *job) {
	c.held--
	c.heldBytes -= j.size
	*j = job{}
	c.pool.spare.push(j)
	c.wakeIfRoom()
}

func (c *Claim) wakeIfRoom() {
	if c.starved && !c.windowFull() {
		c.starved = false
		c.assignment.Wake()
	}
}

func (c *Claim) at(offset int64) lifecycle.Work {
	return lifecycle.Work{Topic: c.assignment.Topic, Partition: c.assignment.Partition, Offset: offset}
}
