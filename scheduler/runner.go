package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/safetext"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
)

// runner is one replica's loop for one job: wait, take the lease, claim, run, record, release.
type runner struct {
	*Scheduler
	job    *job
	logger *slog.Logger
	// record is the newest that this replica has seen, and note the text that the store had under the lease.
	record record
	note   string
	// ahead is set while the store lacks something that record has, such as the end of the run in unrecorded.
	ahead      bool
	unrecorded lifecycle.Work
	// lastDropped is the first tick of the last stretch that was logged as dropped.
	lastDropped time.Time
}

func (r *runner) loop() {
	for refusals := 0; r.claiming.Err() == nil; {
		now := r.clock.now()
		if idle := r.untilWork(now); idle > 0 {
			refusals = 0
			r.logDropped(now)
			wait.Sleep(r.claiming, min(idle, clockInterval))
			continue
		}
		err := r.turn()
		if err == nil || r.claiming.Err() != nil {
			refusals = 0
			continue
		}
		if refusals++; !errors.Is(err, lock.ErrHeld) && refusals%30 == 1 {
			r.logger.Warn("cannot run the job; retrying", "error", err)
		}
		// Watch the holder until it has finished, in case it dies.
		if wait.Sleep(r.claiming, wait.Backoff(50*time.Millisecond, time.Second, refusals)) {
			if records, err := r.read(r.claiming, r.job); err == nil {
				r.learn(records[0])
			}
		}
	}
}

// learn takes in a stored record, unless the store lacks what this replica has seen.
func (r *runner) learn(stored record) {
	if r.ahead = stored.Done.Before(r.record.Done); !r.ahead {
		r.record = stored
		r.closeRun(r.unrecorded, func(*lifecycle.Summary) {})
		r.unrecorded = lifecycle.Work{}
	}
}

// logDropped reports ticks before the given time that the job's policy passes over.
func (r *runner) logDropped(before time.Time) {
	first := r.job.next(r.record.Done)
	if r.record.Claim == nil && first.Before(before) && !first.Equal(r.lastDropped) {
		r.lastDropped = first
		r.logger.Warn("ticks were missed and will not run", "first", first, "before", before)
	}
}

// untilWork returns how long the job needs nothing from the store.
func (r *runner) untilWork(now time.Time) time.Duration {
	switch c := r.record.Claim; {
	case r.ahead:
		return 0
	case c != nil:
		return c.RetryAt.Sub(now)
	case r.record.Done.IsZero() || !r.job.due(r.record, r.upSince, now).IsZero():
		return 0
	case r.record.Done.After(now):
		return r.job.next(r.record.Done).Sub(now)
	}
	if next := r.job.next(now); !next.IsZero() {
		return next.Sub(now)
	}
	return clockInterval
}

// turn takes the lease and does the one thing that the stored record then calls for.
func (r *runner) turn() error {
	asked := time.Now()
	lease, err := r.locker.Try(r.claiming, r.job.lockName)
	if err != nil {
		return err
	}
	defer func() {
		if err := lease.Release(); err != nil {
			r.logger.Warn("cannot release the job's lease", "error", err)
		}
	}()
	r.clock.observe(lease.Grant().Time, asked)
	if err := r.adopt(lease.Grant().Note); err != nil {
		return err
	}
	if r.ahead {
		return r.save(lease, r.record)
	}
	now := r.clock.now()
	if r.untilWork(now) > 0 || r.claiming.Err() != nil {
		return nil
	}

	var c claim
	switch previous := r.record.Claim; {
	case r.record.Done.IsZero(): // a new job does not fire for the past
		return r.save(lease, record{Done: r.upSince})
	case previous == nil:
		c = claim{Instant: r.job.due(r.record, r.upSince, now).UTC(), Started: now}
		r.logDropped(c.Instant)
	case !previous.RetryAt.IsZero():
		c = *previous
	case r.job.AtMostOnce || previous.Takeovers >= maxTakeovers:
		r.logger.Error("giving up on a run that was cut short", "instant", previous.Instant, "attempts", previous.Attempts)
		return r.save(lease, r.record.ended(now, lease.Token(), "cut short, and not taken over"))
	default:
		c = *previous
		c.Takeovers++
		r.logger.Warn("taking over a run that was cut short", "instant", c.Instant)
	}
	c.Attempts, c.RetryAt = c.Attempts+1, time.Time{}
	return r.attempt(lease, c)
}

func (r *runner) adopt(note string) error {
	stored, err := parseRecord(note)
	if err == nil {
		r.note = note
		r.learn(stored)
	}
	return err
}

// save stores the record, trying for as long as the lease lasts. If the job's
// own transaction has recorded a success meanwhile, that stands instead.
func (r *runner) save(lease *lock.Lease, next record) error {
	ctx, cancel := wait.Either(r.recording, lease.Context())
	defer cancel()
	for failures := 1; ; failures++ {
		note, err := lease.SwapNote(ctx, r.note, next.note())
		if err == nil {
			return r.adopt(note)
		}
		if !wait.Sleep(ctx, wait.Backoff(20*time.Millisecond, time.Second, failures)) {
			return err
		}
	}
}

// attempt claims the tick, runs the job and records how it ended.
func (r *runner) attempt(lease *lock.Lease, c claim) error {
	work := lifecycle.Work{Job: r.job.Name, Instant: c.Instant}
	claimed := r.record.withClaim(c)
	r.setOpen(work, false)
	if err := r.save(lease, claimed); err != nil { // it may have been stored all the same
		r.closeRun(work, func(s *lifecycle.Summary) { s.Interrupted = append(s.Interrupted, work) })
		return err
	}
	if r.note != claimed.note() { // an earlier transaction's commit has only just landed
		r.closeRun(work, func(*lifecycle.Summary) {})
		return nil
	}

	r.setOpen(work, true)
	cutShort, failure := r.call(lease, claimed)
	r.setOpen(work, false)
	logger, now := r.logger.With("instant", c.Instant, "attempt", c.Attempts), r.clock.now()
	reason := safetext.Error(failure, maxErrorText)
	var next record
	switch c.Failures++; {
	case failure == nil:
		next = claimed.ended(now, lease.Token(), "")
	case cutShort != nil:
		r.cutShort(logger, work, cutShort, reason)
		return nil
	case c.Failures < r.job.Attempts:
		c.RetryAt = now.Add(wait.Backoff(time.Second, time.Minute, c.Failures))
		next = claimed.withClaim(c)
	default:
		next = claimed.ended(now, lease.Token(), "failed: "+reason)
	}

	err := r.save(lease, next)
	switch {
	case failure == nil:
	case err != nil: // the lease is gone, which may be why it failed
		r.cutShort(logger, work, err, reason)
		return err
	case r.note != next.note():
		logger.Warn("the run returned an error, but its transaction had committed", "error", reason, guard.Stack(failure))
	case next.Claim != nil:
		logger.Warn("the run failed and will be retried", "error", reason, guard.Stack(failure))
	default:
		logger.Error("the run failed", "error", reason, guard.Stack(failure))
	}
	if err != nil {
		logger.Error("the end of the run is not recorded yet; another replica may take it over", "error", err)
		r.record, r.unrecorded, r.ahead = next, work, true
		return err
	}
	r.closeRun(work, func(s *lifecycle.Summary) {
		if r.record.Claim == nil {
			s.Finished++
		} else {
			s.HandedOver++
		}
	})
	return nil
}

// cutShort leaves the claim as it is, for a takeover.
func (r *runner) cutShort(logger *slog.Logger, work lifecycle.Work, cause error, reason string) {
	logger.Warn("the run was cut short", "cause", cause, "error", reason)
	r.closeRun(work, func(s *lifecycle.Summary) { s.Interrupted = append(s.Interrupted, work) })
}

// call runs the job's code, and also returns the stop or the loss of the lease that cut it short, if any.
func (r *runner) call(lease *lock.Lease, claimed record) (cutShort, err error) {
	if err := lease.Err(); err != nil {
		return err, err
	}
	held, release := wait.Either(r.working, lease.Context())
	defer release()
	ctx, cancel := context.WithTimeoutCause(held, r.job.Timeout, ErrTimeout)
	defer cancel()
	run := Run{
		Instant: claimed.Claim.Instant.In(r.job.zone), Attempt: claimed.Claim.Attempts, Lease: lease,
		completion: func() (string, string) { return claimed.note(), claimed.ended(r.clock.now(), lease.Token(), "").note() },
	}
	ctx, end := r.observe(ctx, run)
	defer func() { end(cutShort, err) }()
	err = <-guard.Go(func() error { return r.job.Run(ctx, run) })
	cause := context.Cause(ctx)
	if err != nil && errors.Is(cause, ErrTimeout) {
		return lease.Err(), fmt.Errorf("timed out after %v: %w", r.job.Timeout, err)
	}
	return cmp.Or(lease.Err(), cause), err
}

func (r *runner) setOpen(work lifecycle.Work, running bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[work] = running
}

// closeRun enters the run in the stop's summary, if a stop has begun.
func (r *runner) closeRun(work lifecycle.Work, account func(*lifecycle.Summary)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, work)
	if r.claiming.Err() != nil {
		account(&r.summary)
	}
}
