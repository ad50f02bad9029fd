// Package scheduler runs cron and interval jobs once for each tick, across all
// the replicas that share a lock store.
//
// A replica takes the job's lease and records the scheduled instant before it
// runs, so neither a short job nor a skewed clock runs a tick twice, and runs of
// one job never overlap. A run that is cut short is taken over; [InTx] makes its
// writes exactly once all the same. The file docs/scheduler.md states the limits.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
)

// Config describes a service's jobs.
type Config struct {
	// Service is shared by the replicas, and keeps their jobs apart from those of
	// other services in the store. Required. It must stay the same across deploys.
	Service string
	// Jobs are the jobs to run. At least one is required.
	Jobs []Job
	// TTL is that of a job's lease: how long the run of a dead replica waits to be taken over. Default: 15 s.
	TTL time.Duration
	// StopTimeout bounds the stop under [Scheduler.Run]. Under a lifecycle.App,
	// the app's budget applies instead. Default: 20 s. At least 1 s.
	StopTimeout time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Scheduler is one replica's share in running the jobs. Add it to a
// [lifecycle.App], or call [Scheduler.Run]. It runs once.
type Scheduler struct {
	config Config
	store  lock.Store
	locker *lock.Locker
	jobs   []*job

	started atomic.Bool
	clock   clock
	upSince time.Time
	runners sync.WaitGroup
	// These end in order during a stop.
	claiming, working, recording          context.Context
	endClaiming, endWorking, endRecording context.CancelCauseFunc

	mu sync.Mutex
	// open has the runs that are claimed and not yet recorded, and whether the job's code is running.
	open    map[lifecycle.Work]bool
	summary lifecycle.Summary // of what happened since the stop began
}

// New checks the jobs and reports all their mistakes. It does not use the store.
func New(store lock.Store, config Config) (*Scheduler, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.StopTimeout = cmp.Or(config.StopTimeout, 20*time.Second)
	locker, err := lock.New(store, lock.Config{TTL: config.TTL, Logger: config.Logger})
	s := &Scheduler{config: config, store: store, locker: locker, open: map[lifecycle.Work]bool{}}
	errs := []error{err}
	if config.Service == "" || strings.Contains(config.Service, "/") {
		errs = append(errs, fmt.Errorf("scheduler: Service is %q; it must be a name without a slash", config.Service))
	}
	if len(config.Jobs) == 0 {
		errs = append(errs, errors.New("scheduler: Jobs is empty"))
	}
	if config.StopTimeout < time.Second {
		errs = append(errs, fmt.Errorf("scheduler: StopTimeout is %v; it must be at least 1s", config.StopTimeout))
	}
	seen := map[string]bool{}
	for _, given := range config.Jobs {
		j, err := newJob(config.Service, given)
		if seen[j.Name] {
			err = errors.Join(err, fmt.Errorf("scheduler: job %q is listed twice", j.Name))
		}
		seen[j.Name], s.jobs, errs = true, append(s.jobs, j), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return s, nil
}

// Run runs jobs until ctx ends. It then claims nothing new, lets runs finish and
// releases their leases, within [Config.StopTimeout]. Cancelling ctx does not
// cancel runs. The result names any that were interrupted, abandoned or not recorded.
func (s *Scheduler) Run(ctx context.Context) error {
	return lifecycle.RunAlone(ctx, s, s.config.StopTimeout, s.config.Logger)
}

// Name implements [lifecycle.Component].
func (s *Scheduler) Name() string { return fmt.Sprintf("scheduler %q", s.config.Service) }

const (
	// readTimeout bounds a read of the store.
	readTimeout = 10 * time.Second
	// clockInterval is how often an idle scheduler reads the store's time, its only query.
	clockInterval = time.Minute
)

// Start implements [lifecycle.Component].
func (s *Scheduler) Start(ctx context.Context, _ func(error)) error {
	if s.started.Swap(true) {
		return errors.New("already run; make another with scheduler.New")
	}
	records, err := s.read(ctx, s.jobs...)
	if err != nil {
		return err
	}
	s.upSince = s.clock.now()
	s.claiming, s.endClaiming = context.WithCancelCause(context.WithoutCancel(ctx))
	s.working, s.endWorking = context.WithCancelCause(context.WithoutCancel(ctx))
	s.recording, s.endRecording = context.WithCancelCause(context.WithoutCancel(ctx))
	if drill.Suspends(s.Name(), s.config.Logger) {
		return nil
	}
	for i, j := range s.jobs {
		r := &runner{Scheduler: s, job: j, record: records[i], logger: s.config.Logger.With("job", j.Name)}
		r.count(0, succeeded, failed, wasCutShort)
		s.runners.Go(r.loop)
	}
	s.runners.Go(func() {
		for wait.Sleep(s.claiming, clockInterval) {
			_, _ = s.read(s.claiming) // the last reading serves until the next
		}
	})
	return nil
}

// read returns the jobs' records, and sets the clock.
func (s *Scheduler) read(ctx context.Context, jobs ...*job) ([]record, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.lockName
	}
	asked := time.Now()
	var notes []string
	var now time.Time
	err := wait.Tell(ctx, func() (err error) {
		notes, now, err = s.store.Notes(ctx, names...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the lock store: %w", err)
	}
	s.clock.observe(now, asked)
	records := make([]record, len(jobs))
	for i, note := range notes {
		if records[i], err = parseRecord(note); err != nil {
			return nil, fmt.Errorf("job %q: %w", jobs[i].Name, err)
		}
	}
	return records, nil
}

// Stop implements [lifecycle.Component]. A run that ignores its cancellation
// keeps its lease until it returns, or the process exits.
func (s *Scheduler) Stop(b lifecycle.Budget) (lifecycle.Summary, error) {
	began := time.Now()
	s.endClaiming(nil)
	defer s.endWorking(lifecycle.ErrDrainDeadline)
	defer s.endRecording(nil)
	defer context.AfterFunc(b.Work, func() { s.endWorking(lifecycle.ErrDrainDeadline) })()
	defer context.AfterFunc(b.Commit, func() { s.endRecording(nil) })()
	done := make(chan struct{})
	go func() {
		s.runners.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-b.Leave.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	summary := s.summary
	s.summary = lifecycle.Summary{} // an abandoned run may still write to it
	for work, running := range s.open {
		if running {
			summary.Abandoned = append(summary.Abandoned, work)
		} else {
			summary.Uncommitted = append(summary.Uncommitted, work)
		}
	}
	summary.Committed = len(summary.Uncommitted) == 0
	summary.Phases = []lifecycle.Phase{{Name: "drain", Duration: time.Since(began)}}
	return summary, nil
}

// JobStatus is a job's state across all replicas. Its times are the store's.
type JobStatus struct {
	Name string
	// Next is the next scheduled instant.
	Next time.Time
	// Running is the instant of the tick that has begun and not ended, or zero.
	Running time.Time
	// History has the last 20 ticks that ran, the newest first.
	History []Result
}

// Status reads the jobs' state from the store. The scheduler need not be running.
func (s *Scheduler) Status(ctx context.Context) ([]JobStatus, error) {
	records, err := s.read(ctx, s.jobs...)
	if err != nil {
		return nil, fmt.Errorf("scheduler: %w", err)
	}
	all := make([]JobStatus, len(s.jobs))
	for i, j := range s.jobs {
		all[i] = JobStatus{Name: j.Name, Next: j.next(s.clock.now()).In(j.zone), History: records[i].History}
		if c := records[i].Claim; c != nil {
			all[i].Running = c.Instant.In(j.zone)
		}
	}
	return all, nil
}
