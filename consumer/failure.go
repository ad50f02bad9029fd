package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/internal/guard"
)

// failure is the verdict on one message of an attempt that returned an error.
type failure struct {
	ack.Decision
	reason string
	// These are for the log.
	offset   int64
	attempts int
}

// fail ends w's attempt with an error. It is called without the lock, since it
// calls the error's methods and the logger.
func (c *Claim) fail(w *worker, err error) {
	cause := context.Cause(w.ctx)
	timedOut := errors.Is(cause, ErrTimeout)
	results, shared := c.pool.spread(err, len(w.jobs))
	verdicts := make([]failure, len(results))
	for i, err := range results {
		if err == nil {
			continue
		}
		if timedOut && !errors.Is(err, ErrTimeout) {
			err = fmt.Errorf("%w after %v: %w", ErrTimeout, c.pool.Timeout, err)
		}
		verdicts[i] = failure{Decision: ack.Decide(err), reason: errorText(err), offset: w.jobs[i].message.Offset}
	}

	c.pool.mu.Lock()
	cutShort := c.state >= sealed || cause != nil && !timedOut
	for i, j := range w.jobs {
		switch v := &verdicts[i]; {
		case v.Outcome == ack.Acked:
			c.succeed(j)
		case cutShort:
			c.interrupt(j)
		default:
			if shared && !v.Free {
				j.alone, v.Free, v.Outcome = true, true, ack.Nacked
			} else if v.Outcome == ack.Nacked && (!v.Free || v.Delay == 0) { // one that is put off to a set time says nothing of an outage
				c.noteFailure(j)
			}
			c.nack(j, v)
		}
	}
	c.endAttempt(w)
	c.pool.mu.Unlock()

	for _, v := range verdicts {
		switch {
		case v.Outcome == ack.Acked || cutShort || !c.pool.logs.allow():
		case v.Outcome == ack.DeadLettered:
			c.logger.Error("dead-lettering a message", "offset", v.offset, "attempts", v.attempts, "error", v.reason)
		default:
			c.logger.Warn("message will be retried", "offset", v.offset, "attempts", v.attempts, "delay", v.Delay, "error", v.reason)
		}
	}
}

// nack retries or dead-letters a message, and completes the verdict with what it chose.
func (c *Claim) nack(j *job, v *failure) {
	j.failures++
	if v.Free = v.Free || j.lastTry || v.Outcome == ack.Nacked && c.pool.breaker.open(); !v.Free {
		j.attempts++
	}
	v.attempts = j.attempts
	if v.Outcome == ack.DeadLettered || !v.Free && j.attempts >= c.pool.Retry.Attempts {
		v.Outcome, v.Delay = ack.DeadLettered, 0
		c.giveUp(j, v.reason)
	} else {
		c.pool.counts.outcomes[ack.Nacked]++
		v.Delay = cmp.Or(v.Delay, c.pool.Retry.delay(j.failures))
		if requeuer, ok := c.consumer.session.(Requeuer); ok && j.lane == 0 && !v.Free && requeuer.Requeues(c.pool.Name) {
			c.writing[j] = nil
			go c.requeue(requeuer, j, v.Delay)
		} else {
			c.backOff(j, v.Delay)
		}
	}
	c.ledger.Fail(v.offset, ack.Failure{Attempts: j.attempts, NextTry: time.Now().Add(v.Delay)})
}

func (c *Claim) giveUp(j *job, reason string) {
	c.pool.counts.outcomes[ack.DeadLettered]++
	c.writing[j] = nil
	go c.deadLetter(j, reason)
}

// backOff makes a message ready after the delay. It keeps its lane meanwhile,
// but no worker. A drain hands it over instead of waiting.
func (c *Claim) backOff(j *job, delay time.Duration) {
	if c.state != active {
		c.tryGapNow(j)
		return
	}
	c.backingOff[j] = time.AfterFunc(delay, func() {
		c.pool.mu.Lock()
		defer c.pool.mu.Unlock()
		if c.state == active {
			delete(c.backingOff, j)
			c.ready.push(j)
			c.schedule()
			c.pool.wakeWorker()
		}
	})
}

// requeue settles a message once the broker has taken it back. If it does not, the message waits in place.
func (c *Claim) requeue(requeuer Requeuer, j *job, delay time.Duration) {
	err := c.consumer.observer.settle(c.writes, "nack", &j.message, func(ctx context.Context) error {
		return requeuer.Requeue(ctx, c, newRetryCopy(j.message, j.attempts, delay), delay)
	})
	if err != nil && !errors.Is(err, errors.ErrUnsupported) && c.pool.logs.allow() {
		c.logger.Warn("the broker did not take a message back; it waits here", "offset", j.message.Offset, "error", errorText(err))
	}
	c.endWrite(j, func() {
		if err == nil {
			c.settle(j)
		} else {
			c.backOff(j, delay)
		}
	})
}

// endWrite applies the result of a dead letter or a requeue, unless a drain has given up on it.
func (c *Claim) endWrite(j *job, apply func()) {
	c.locked(func() {
		if _, pending := c.writing[j]; pending {
			delete(c.writing, j)
			apply()
			c.signalProgress()
			c.pool.wakeWorker()
		}
	})
}

var deadLetterRetry = Retry{Backoff: 100 * time.Millisecond, MaxBackoff: 10 * time.Second}

// deadLetter writes a message's dead letter until the broker confirms it, and
// only then settles it. Once a drain has begun it makes one last try.
func (c *Claim) deadLetter(j *job, reason string) {
	letter := newDeadLetter(j.message, c.consumer.config.Group, j.attempts, reason)
	for failures := 1; ; failures++ {
		err := c.writeDeadLetter(letter)
		if err == nil {
			c.endWrite(j, func() { c.settle(j) })
			return
		}
		again := false
		c.locked(func() {
			if again = c.state == active; again {
				c.writing[j] = err
			}
		})
		if !again {
			c.endWrite(j, func() {
				c.interrupt(j)
				c.deadLetterErr = fmt.Errorf("a dead letter was not written: %w", err)
			})
			return
		}

		if c.pool.logs.allow() {
			c.logger.Error("dead letter not written; its offset is held", "offset", letter.Offset, "error", errorText(err))
		}
		select {
		case <-time.After(deadLetterRetry.delay(failures)):
		case <-c.draining:
		}
	}
}

func (c *Claim) writeDeadLetter(letter Message) error {
	if c.writes.Err() != nil {
		return context.Cause(c.writes)
	}
	err := c.consumer.observer.settle(c.writes, "dead-letter", &letter, func(ctx context.Context) error { return c.consumer.session.DeadLetter(ctx, letter) })
	if !errors.Is(err, ErrTooLarge) || c.pool.OnOversizedDeadLetter == nil {
		return err
	}
	select {
	case c.pool.oversizedTurn <- struct{}{}:
		defer func() { <-c.pool.oversizedTurn }()
	case <-c.writes.Done():
		return err
	}
	if c.pool.logs.allow() {
		c.logger.Error("dead letter is too large; calling OnOversizedDeadLetter", "offset", letter.Offset, "bytes", letter.size())
	}
	ctx, cancel := context.WithTimeoutCause(c.writes, c.pool.Timeout, ErrTimeout)
	defer cancel()
	return guard.Call(func() error { return c.pool.OnOversizedDeadLetter(ctx, &letter) })
}
