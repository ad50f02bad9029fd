//go:build unix

package scheduler

import (
	"context"
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/integration/skew"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/scheduler"
)

// patience bounds each wait for something that must happen.
const patience = time.Minute

var skews = []time.Duration{-5 * time.Second, -2500 * time.Millisecond, 0, 2500 * time.Millisecond, 5 * time.Second}

// rig is a worker for each skew, on one store.
type rig struct {
	t       *testing.T
	db      *sqlx.DB
	fleet   *fleet.Fleet[record.Event]
	command fleet.Command
	// jobs and names are names of leases: those of the jobs, and all of them.
	jobs, names []string
	workers     map[string]worker // past ones too
	faults      []fault

	// observer never runs; it reads results from the store, which keeps only the last few.
	observer *scheduler.Scheduler
	results  map[string][]scheduler.Result
}

type worker struct {
	*fleet.Process
	skew time.Duration
}

// newRig starts the workers. Their leases are in Redis if it has an address.
func newRig(t *testing.T, program string, server *servers.SQL, redisAddr string) *rig {
	r := &rig{t: t, workers: map[string]worker{}, results: map[string][]scheduler.Result{}}
	dsn, err := server.NewDatabase(t.Context())
	must(t, err)
	r.db, err = sqlx.Open(server.Driver, dsn)
	must(t, err)
	t.Cleanup(func() { r.db.Close() })
	// No key is unique, so that a doubled write shows.
	r.db.MustExec("CREATE TABLE ledger (tick BIGINT, token BIGINT)")
	r.db.MustExec("CREATE TABLE fenced (name VARCHAR(64), n BIGINT, tick BIGINT, token BIGINT)")
	r.db.MustExec("CREATE TABLE counters (name VARCHAR(64) PRIMARY KEY, n BIGINT)")
	r.db.MustExec(r.db.Rebind("INSERT INTO counters VALUES (?, 0), (?, 0)"), record.PlainJob, record.Lock)

	var store lock.Store
	if r.jobs = []string{record.PlainJob}; redisAddr != "" {
		client := redis.NewClient(&redis.Options{Addr: redisAddr})
		t.Cleanup(func() { client.Close() })
		store = redislock.New(client)
	} else {
		r.jobs = append(r.jobs, record.TxJob)
		store, err = sqllock.Open(t.Context(), r.db)
		must(t, err)
	}
	r.names = append(slices.Clone(r.jobs), record.Lock)
	config := scheduler.Config{Service: record.Service}
	for _, name := range r.jobs {
		config.Jobs = append(config.Jobs, scheduler.Job{Name: path.Base(name), Schedule: "@every 1s", Run: func(context.Context, scheduler.Run) error { return nil }})
	}
	r.observer, err = scheduler.New(store, config)
	must(t, err)

	r.fleet, err = fleet.New(record.Parse)
	must(t, err)
	t.Cleanup(func() { must(t, r.fleet.Close()) })
	r.command = fleet.Command{Path: program, Args: []string{server.Driver, dsn, redisAddr}}
	for _, d := range skews {
		r.start(d)
	}
	return r
}

func (r *rig) start(d time.Duration) {
	c := r.command
	c.Name, c.Env = fmt.Sprint("worker-", len(r.workers)), []string{skew.Env(d)}
	c.Args = append([]string{c.Name}, c.Args...)
	p, err := r.fleet.Start(c)
	must(r.t, err)
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	must(r.t, p.Ready(ctx))
	r.workers[c.Name] = worker{p, d}
}

func (r *rig) awaitExit(w worker) fleet.Exit {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	exit, err := w.Wait(ctx)
	must(r.t, err)
	return exit
}

// finish lets the jobs catch up, and stops the workers.
func (r *rig) finish() {
	r.awaitTick(time.Now())
	for _, w := range r.workers {
		if _, exited := w.Exited(); !exited {
			must(r.t, w.Signal(fleet.Term))
			defer func() { must(r.t, r.awaitExit(w).Err) }()
		} else if !slices.ContainsFunc(r.faults, func(f fault) bool { return f.worker == w.Name && f.signal != fleet.Stop }) {
			r.t.Errorf("%s exited by itself: %v", w.Name, r.awaitExit(w).Err)
		}
	}
}

func (r *rig) events() []record.Event {
	events, err := r.fleet.Record()
	must(r.t, err)
	return events
}

func (r *rig) eventsOf(kind record.Kind, name string) (found []record.Event) {
	for _, e := range r.events() {
		if e.Kind == kind && e.Name == name {
			found = append(found, e)
		}
	}
	return found
}

// collect adds the store's new results to r.results, the oldest first.
func (r *rig) collect() {
	all, err := r.observer.Status(r.t.Context())
	must(r.t, err)
	for i, name := range r.jobs {
		for _, result := range slices.Backward(all[i].History) {
			if !slices.Contains(r.results[name], result) {
				r.results[name] = append(r.results[name], result)
			}
		}
	}
}

// awaitTick waits until each job has completed a tick later than after.
func (r *rig) awaitTick(after time.Time) {
	for _, name := range r.jobs {
		r.awaitTickOf(name, after)
	}
}

func (r *rig) awaitTickOf(name string, after time.Time) {
	if !eventually(patience, 50*time.Millisecond, func() bool {
		r.collect()
		return slices.ContainsFunc(r.results[name], func(result scheduler.Result) bool { return result.Instant.After(after) })
	}) {
		r.t.Fatalf("%s completed no tick after %v", name, after)
	}
}

func eventually(limit, interval time.Duration, done func() bool) bool {
	for end := time.Now().Add(limit); !done(); time.Sleep(interval) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
