package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Batch gives a topic's messages to its handler several at a time.
//
// A batch comes from one partition and has at most one message of each key, so
// key order holds whichever of them fail. The topic's Concurrency and Timeout
// count batches. A drain runs the batch that is forming.
type Batch struct {
	// Handler takes the place of [Topic.Handler].
	Handler BatchHandler
	// Size is the most messages in a batch. Default: 500. At most 10,000.
	Size int
	// Linger is how long a batch may wait to fill. Default: 10 ms.
	Linger time.Duration
}

// BatchHandler processes a batch, under the rules of [Handler]. Returning nil
// acks every message, and [BatchErrors] gives each its own outcome. Any other
// error, or a panic, blames none of them: each is retried alone, and spends
// attempts only from then on.
type BatchHandler func(ctx context.Context, messages []*Message) error

// BatchErrors has, for each message of a batch in order, what a [Handler] would return for it.
type BatchErrors []error

func (b BatchErrors) Error() string {
	failed := slices.DeleteFunc(slices.Clone(b), func(err error) bool { return err == nil })
	if len(failed) == 0 {
		return "no message failed"
	}
	return fmt.Sprintf("%d of %d messages failed; the first: %v", len(failed), len(b), failed[0])
}

const maxBatchSize = 10_000

func (t *Topic) batched() bool { return t.Batch.Handler != nil }

// nextBatch appends the messages to run together now, if there are any.
func (c *Claim) nextBatch(jobs []*job) []*job {
	size := c.pool.Batch.Size
	for len(c.batch) < size {
		j := c.next()
		if j == nil {
			break
		}
		if j.alone {
			c.batchDue = len(c.batch) > 0 // its linger may not have been set
			return append(jobs, j)
		}
		c.batch = append(c.batch, j)
	}
	if !c.assignment.Held(c.pool.now) {
		c.batchDue, c.linger = false, nil // asked again at the next tick, unless the claim is lost by then
		return jobs
	}
	// Waiting cannot help a batch that itself keeps messages of its keys waiting.
	if c.batchDue || c.state == draining || len(c.batch) == size || slices.ContainsFunc(c.batch, func(j *job) bool { return j.behind != nil }) {
		jobs = append(jobs, c.batch...)
		c.dropBatch()
	} else if len(c.batch) > 0 && c.linger == nil {
		var linger *time.Timer
		linger = time.AfterFunc(c.pool.Batch.Linger, func() {
			c.locked(func() {
				if c.linger == linger {
					c.flushBatch()
				}
			})
		})
		c.linger = linger
	}
	return jobs
}

func (c *Claim) flushBatch() {
	c.batchDue = len(c.batch) > 0
	c.schedule()
	c.pool.wakeWorker()
}

func (c *Claim) dropBatch() {
	if c.linger != nil {
		c.linger.Stop()
	}
	clear(c.batch)
	c.batch, c.batchDue, c.linger = c.batch[:0], false, nil
}

// spread returns the result of each message of an attempt that ended in err,
// and whether that is one error for several, which blames none of them.
func (p *pool) spread(err error, messages int) (results []error, shared bool) {
	if each, itemised := errors.AsType[BatchErrors](err); itemised && p.batched() {
		if len(each) == messages {
			return each, false
		}
		err = fmt.Errorf("the handler returned %d results for %d messages", len(each), messages)
	}
	return slices.Repeat([]error{err}, messages), messages > 1
}
