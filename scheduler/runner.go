package scheduler

import (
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
}

func (r *runner) loop() {
	for refusals := 0; r.claiming.Err() == nil; {
		if idle := r.untilWork(); idle > 0 {
			refusals = 0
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

// learn takes in a stored record, unless the store has lost what this replica saw before.
func (r *runner) learn(stored record) {
	if !stored.Done.Before(r.record.Done) {
		r.record = stored
	}
}

// untilWork returns how long the job needs nothing from the store.
func (r *runner) untilWork() time.Duration {
	now := r.clock.now()
	switch c := r.record.Claim; {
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
	lease, err := r.locker.Try(r.claiming, r.job.lockName)
	if err != nil {
		return err
	}
	defer func() {
		if err := lease.Release(); err != nil {
			r.logger.Warn("cannot release the job's lease", "error", err)
		}
	}()
	r.clock.observe(lease.Grant().Time)
	if err := r.adopt(lease.Grant().Note); err != nil {
		return err
	}
	if r.untilWork() > 0 || r.claiming.Err() != nil {
		return nil
	}

	now := r.clock.now()
	var c claim
	switch previous := r.record.Claim; {
	case r.record.Done.IsZero(): // a new job does not fire for the past
		return r.save(lease, record{Done: r.upSince})
	case previous == nil:
		c = claim{Instant: r.job.due(r.record, r.upSince, now).UTC(), Started: now}
		if c.Instant.IsZero() { // it has just become too late
			return nil
		}
		if first := r.job.next(r.record.Done); first.Before(c.Instant) {
			r.logger.Warn("ticks were missed and will not run", "first", first, "resuming_at", c.Instant)
		}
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
	if err := r.save(lease, claimed); err != nil {
		return err
	}
	if r.note != claimed.note() { // an earlier transaction's commit has only just landed
		return nil
	}

	r.setOpen(work, true)
	interrupted, err := r.call(lease, claimed)
	r.setOpen(work, false)
	logger, now := r.logger.With("instant", c.Instant, "attempt", c.Attempts), r.clock.now()
	var next record
	var reason string
	if err != nil {
		reason = safetext.Error(err, maxErrorText)
	}
	switch c.Failures++; {
	case err == nil:
		next = claimed.ended(now, lease.Token(), "")
	case interrupted:
		logger.Warn("the run was cut short", "error", reason)
		r.closeRun(work, func(s *lifecycle.Summary) { s.Interrupted = append(s.Interrupted, work) })
		return nil
	case c.Failures <= r.job.Retries:
		c.RetryAt = now.Add(wait.Backoff(time.Second, time.Minute, c.Failures))
		logger.Warn("the run failed and will be retried", "error", reason, "stack", guard.Stack(err))
		next = claimed.withClaim(c)
	default:
		logger.Error("the run failed", "error", reason, "stack", guard.Stack(err))
		next = claimed.ended(now, lease.Token(), "failed: "+reason)
	}

	if err := r.save(lease, next); err != nil {
		logger.Error("the end of the run was not recorded, so it may be taken over", "error", err)
		r.closeRun(work, func(s *lifecycle.Summary) { s.Uncommitted = append(s.Uncommitted, work) })
		// This replica knows better than the store, and its next record will say so.
		r.learn(next)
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

// call runs the job's code, and reports whether a stop or a lost lease cut it short.
func (r *runner) call(lease *lock.Lease, claimed record) (interrupted bool, err error) {
	if err := lease.Err(); err != nil {
		return true, err
	}
	held, release := wait.Either(r.working, lease.Context())
	defer release()
	ctx, cancel := context.WithTimeoutCause(held, r.job.Timeout, ErrTimeout)
	defer cancel()
	run := Run{
		Instant: claimed.Claim.Instant.In(r.job.zone), Attempt: claimed.Claim.Attempts, Lease: lease,
		completion: func() (string, string) { return claimed.note(), claimed.ended(r.clock.now(), lease.Token(), "").note() },
	}
	err = <-guard.Go(func() error { return r.job.Run(ctx, run) })
	cause := context.Cause(ctx)
	if err != nil && errors.Is(cause, ErrTimeout) {
		return lease.Err() != nil, fmt.Errorf("timed out after %v: %w", r.job.Timeout, err)
	}
	return cause != nil || lease.Err() != nil, err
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
