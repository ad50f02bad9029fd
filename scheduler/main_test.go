package scheduler_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/scheduler"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a store and a fake clock, which starts at midnight on Saturday, 1 January 2000.
type world struct {
	*testing.T
	store *locktest.Store
	epoch time.Time
	// skew is how far the store's clock is ahead of the replicas'.
	skew    time.Duration
	queries atomic.Int64

	mu   sync.Mutex
	runs []scheduler.Run
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{T: t, store: new(locktest.Store), epoch: time.Now()}) })
}

func (w *world) note(_ context.Context, run scheduler.Run) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs = append(w.runs, run)
	return nil
}

// taking returns a job that notes its start and then works for d.
func (w *world) taking(d time.Duration) scheduler.Func {
	return func(ctx context.Context, run scheduler.Run) error {
		_ = w.note(ctx, run)
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (w *world) sleepUntil(d time.Duration) {
	time.Sleep(time.Until(w.epoch.Add(d)))
	synctest.Wait()
}

// expectRuns compares the instants of the runs since the last call, as times since the epoch.
func (w *world) expectRuns(want ...time.Duration) []scheduler.Run {
	w.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	runs := w.runs
	w.runs = nil
	var got []time.Duration
	for _, run := range runs {
		got = append(got, run.Instant.Sub(w.epoch))
	}
	if !slices.Equal(got, want) {
		w.Fatalf("ran %v, want %v", got, want)
	}
	return runs
}

func steps(first, step time.Duration, n int) []time.Duration {
	all := make([]time.Duration, n)
	for i := range all {
		all[i] = first + time.Duration(i)*step
	}
	return all
}

// replica is a running scheduler and its way to the store.
type replica struct {
	*scheduler.Scheduler
	world *world
	dead  atomic.Bool
	stop  func() error
}

func (w *world) start(jobs ...scheduler.Job) *replica {
	r := &replica{world: w}
	var err error
	r.Scheduler, err = scheduler.New(r, scheduler.Config{Service: "billing", Jobs: jobs, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		w.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- r.Run(ctx) }()
	r.stop = sync.OnceValue(func() error { cancel(); return <-result })
	w.Cleanup(func() { _ = r.stop() })
	synctest.Wait()
	return r
}

// kill cuts the replica off for good, as SIGKILL would.
func (r *replica) kill() { r.dead.Store(true) }

func (r *replica) path() lock.Store {
	r.world.queries.Add(1)
	if r.dead.Load() {
		nowhere := new(locktest.Store)
		nowhere.Fail(errors.New("dead"))
		return nowhere
	}
	return r.world.store
}

func (r *replica) Acquire(ctx context.Context, name, holder string, ttl time.Duration) (lock.Grant, error) {
	grant, err := r.path().Acquire(ctx, name, holder, ttl)
	grant.Time = grant.Time.Add(r.world.skew)
	return grant, err
}

func (r *replica) Renew(ctx context.Context, name, holder string, ttl time.Duration) error {
	return r.path().Renew(ctx, name, holder, ttl)
}

func (r *replica) Release(ctx context.Context, name, holder string) error {
	return r.path().Release(ctx, name, holder)
}

func (r *replica) SwapNote(ctx context.Context, name, holder, previous, next string) (string, error) {
	return r.path().SwapNote(ctx, name, holder, previous, next)
}

func (r *replica) Notes(ctx context.Context, names ...string) ([]string, time.Time, error) {
	notes, now, err := r.path().Notes(ctx, names...)
	return notes, now.Add(r.world.skew), err
}

func (w *world) status(r *replica) scheduler.JobStatus {
	w.Helper()
	all, err := r.Status(w.Context())
	if err != nil {
		w.Fatal(err)
	}
	return all[0]
}
