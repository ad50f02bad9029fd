package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/mistake"
	"github.com/lastcall/lastcall/lock"
)

// Job is work to do once for each tick of a schedule. Name, Schedule and Run are required.
type Job struct {
	// Name identifies the job in the store. A renamed job is a new one.
	Name string
	// Schedule is a cron expression of 5 fields ("30 2 * * *") or, with seconds
	// first, of 6 ("0 */5 * * * ?"); a descriptor such as "@daily"; or an
	// interval such as "@every 90s", counted from the Unix epoch.
	Schedule string
	// Zone is the IANA time zone of the schedule, such as "Europe/Berlin". Default: UTC.
	Zone string
	Run  Func
	// Timeout cancels an attempt's context. Default: 1 hour.
	Timeout time.Duration
	// Attempts is the most tries that a failing tick gets; takeovers do not count. The wait between them doubles
	// from 1 s to 1 minute. Default: 1; the failure is recorded and the next tick runs as usual.
	Attempts int
	// Missed says what becomes of ticks that fell while no replica was up, or
	// while the job's previous run was still going. Default: [RunLatest].
	Missed MissedPolicy
	// MaxCatchUp is how many of the most recent ticks [RunAll] runs. Default: 100. At most 10,000.
	MaxCatchUp int
	// MaxLateness drops a tick that could not start within this time. Default: no limit. At least 1 s.
	MaxLateness time.Duration
	// AtMostOnce gives up on a run that was cut short. Default: another replica
	// takes it over, under the same instant, up to three times.
	AtMostOnce bool
}

// MissedPolicy chooses among ticks that could not run on time.
type MissedPolicy string

const (
	// RunLatest runs the most recent one only.
	RunLatest MissedPolicy = "latest"
	// RunAll runs them all, the oldest first, up to [Job.MaxCatchUp].
	RunAll MissedPolicy = "all"
	// Skip runs none of them.
	Skip MissedPolicy = "skip"
)

// Func does the work of one tick. ctx is cancelled by the job's timeout, the
// drain deadline or the loss of the lease; [context.Cause] tells which. A stop
// signal does not cancel it.
type Func func(ctx context.Context, run Run) error

// ErrTimeout is the cause with which a job's context is cancelled once the attempt outlasts [Job.Timeout].
// An error then counts as a failure. With the other causes, lifecycle.ErrDrainDeadline and [lock.ErrLost], an error has the run taken over.
var ErrTimeout = errors.New("scheduler: attempt timed out")

// Run is one attempt at a tick.
type Run struct {
	// Instant is the scheduled time, in the job's zone. It is the same through retries and takeovers.
	Instant time.Time
	// Attempt is 1 the first time, and rises with each retry and takeover.
	Attempt int
	// Lease is held for the whole run. It has the fencing token, which rises with a takeover.
	Lease *lock.Lease

	// completion returns the job's note as it is, and as it would be after a success now.
	completion func() (previous, next string)
}

// TxStore is a lock store whose transactions can record a job's completion. sqllock.Store is one.
type TxStore[Tx any] interface {
	Transact(ctx context.Context, do func(Tx) error) error
	SwapNoteIn(ctx context.Context, tx Tx, lease *lock.Lease, previous, next string) error
}

// InTx runs work in a transaction that also records the tick as complete, so
// its writes take effect exactly once, under SIGKILL and freezes too. store must
// be the scheduler's own. The result must be the whole job. work is called again
// after a deadlock or a lock timeout, up to ten times, and must not commit tx.
func InTx[Tx any](store TxStore[Tx], work func(ctx context.Context, tx Tx, run Run) error) Func {
	if work == nil {
		return nil
	}
	return func(ctx context.Context, run Run) error {
		return store.Transact(ctx, func(tx Tx) error {
			if err := work(ctx, tx, run); err != nil || run.completion == nil { // a test may call the Func itself
				return err
			}
			previous, next := run.completion()
			return store.SwapNoteIn(ctx, tx, run.Lease, previous, next)
		})
	}
}

const (
	maxTakeovers = 3
	maxCatchUp   = 10_000
)

// job is a checked Job.
type job struct {
	Job
	lockName string
	zone     *time.Location
	next     schedule
}

func newJob(service string, given Job) (*job, error) {
	j := &job{Job: given.withDefaults(), lockName: "job/" + service + "/" + given.Name}
	wrong := mistake.List{Prefix: fmt.Sprintf("scheduler: job %.64q: ", j.Name), Path: []string{"Jobs", j.Name}}
	require := wrong.Require
	require(j.Name != "", "Name", "Name is empty")
	require(lock.CheckName(j.lockName) == nil, "Name", "Name and Service must be UTF-8 without NUL, and at most 250 bytes together")
	require(j.Run != nil, "Run", "Run is nil")
	var err error
	j.zone, err = time.LoadLocation(j.Zone)
	require(err == nil, "Zone", "Zone %q is not an IANA name, or this image has no zone data (import time/tzdata)", j.Zone)
	require(j.Zone != "Local", "Zone", "Zone is Local, which can differ between replicas; name the zone")
	j.next, err = parseSchedule(j.Schedule, cmp.Or(j.zone, time.UTC))
	require(err == nil, "Schedule", "Schedule %q: %v", j.Schedule, err)
	require(j.Timeout >= time.Millisecond, "Timeout", "Timeout is %v; it must be at least 1ms", j.Timeout)
	require(j.Attempts >= 1, "Attempts", "Attempts is %d; it must be at least 1", j.Attempts)
	require(j.Attempts <= 1 || !j.AtMostOnce, "AtMostOnce", "AtMostOnce rules out Attempts above 1")
	require(slices.Contains([]MissedPolicy{RunLatest, RunAll, Skip}, j.Missed), "Missed", "Missed is %q; it must be latest, all or skip", j.Missed)
	require(j.MaxCatchUp >= 0 && j.MaxCatchUp <= maxCatchUp, "MaxCatchUp", "MaxCatchUp is %d; it must be from 1 to %d", j.MaxCatchUp, maxCatchUp)
	require(j.MaxCatchUp == 0 || j.Missed == RunAll, "MaxCatchUp", "MaxCatchUp needs Missed to be all")
	require(j.MaxLateness == 0 || j.MaxLateness >= time.Second, "MaxLateness", "MaxLateness is %v; it must be at least 1s", j.MaxLateness)
	return j, wrong.Err()
}

// Resolve returns the configuration with its jobs' defaults, and all the mistakes that [New] would find in it.
func (c Config) Resolve() (Config, error) {
	_, err := New(struct{ lock.Store }{}, c) // which does not use the store
	c.Jobs = slices.Clone(c.Jobs)
	for i, given := range c.Jobs {
		c.Jobs[i] = given.withDefaults()
	}
	return c, err
}

func (j Job) withDefaults() Job {
	j.Zone = cmp.Or(j.Zone, "UTC")
	j.Timeout = cmp.Or(j.Timeout, time.Hour)
	j.Attempts = cmp.Or(j.Attempts, 1)
	j.Missed = cmp.Or(j.Missed, RunLatest)
	if j.Missed == RunAll {
		j.MaxCatchUp = cmp.Or(j.MaxCatchUp, 100)
	}
	return j
}

// due returns the tick to start now, or the zero time. upSince is when this replica started.
func (j *job) due(r record, upSince, now time.Time) time.Time {
	from, n := r.Done, 1
	notBefore := func(t time.Time) {
		if t.After(from) {
			from = t
		}
	}
	if j.MaxLateness > 0 {
		notBefore(now.Add(-j.MaxLateness - 1))
	}
	switch j.Missed {
	case RunAll:
		n = j.MaxCatchUp
	case Skip:
		notBefore(upSince)
		if len(r.History) > 0 {
			notBefore(r.History[0].Ended)
		}
	}
	return j.next.oldestOfLast(n, from, now)
}
