package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/internal/wait"
)

const (
	// patience bounds each step of a rig. It is far above a loaded machine's needs.
	patience = 90 * time.Second
	// silence is how long the record may stand still before what it lacks counts as lost.
	silence = 20 * time.Second
	// lull is how long a user's idle or failing workers get to do better before the drill goes on.
	lull = 3 * time.Second
)

// Config sets up a [Rig].
type Config struct {
	// Worker is the program and its arguments.
	Worker []string
	// Samples are the messages to send. Without any, the rig is the demo's: it
	// sends numbers, and adds an argument that the worker must pass to [Work].
	Samples []Sample
	// Broker is a kafka.Broker or a rocketmq.Broker. Default: an embedded Kafka broker.
	Broker consumer.Broker
	// Rate is the messages to send each second. Default: 2,000.
	Rate int
	// Grace is the time from SIGTERM to SIGKILL. Default: the one that the worker declares.
	Grace time.Duration
	// ReportTimeout is how long the first worker has to show that it is in the drill. Default: 90 s.
	ReportTimeout time.Duration
	// Log, if set, is given the workers' output.
	Log io.Writer

	// The rest is for the demo's worker.

	// DB is a DSN, or [Embedded]. With one, the workers also run a scheduled job. Default: no database.
	DB string
	// Kill makes [Run] use SIGKILL, and the handlers write to DB through the idempotency store.
	// Repeats are then harmless, so the load outlasts an outage by sending again.
	Kill bool
	// SessionTimeout is how long a Kafka group waits for a killed worker. Default: the adapter's, or with Kill a short one.
	SessionTimeout time.Duration
	// ExtraLatency is added to every handler, to keep more of them running at once.
	ExtraLatency time.Duration
}

func (c Config) demo() bool { return len(c.Samples) == 0 }

// Rig is throw-away topics and groups, a steady load, and the workers that
// consume it. Call its methods from one goroutine.
type Rig struct {
	// Topic and Group are those of the demo's worker on the broker.
	Topic, Group string

	config   Config
	plan     drill.Plan // with no Worker
	broker   broker
	database *database // or nil
	// firstTick is the first second at which the job had to run.
	firstTick int
	fleet     *fleet.Fleet[drill.Entry]
	load      *load
	counter   *counter
	// created has throw-away topics, and unfed the worker's own that get no sample.
	created, unfed    []string
	workers           []*fleet.Process
	started, restarts int
	stops             []Stop
}

// NewRig connects to the broker. The load begins with the first call of [Rig.Work]. Close the rig.
func NewRig(ctx context.Context, config Config) (*Rig, error) {
	config.Rate, config.ReportTimeout = cmp.Or(config.Rate, 2000), cmp.Or(config.ReportTimeout, patience)
	name := map[bool]string{true: "lastcall-demo-", false: "lastcall-drill-"}[config.demo()] + strings.ToLower(rand.Text()[:10])
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), name)) // a worker's wrapper may change directory
	if err != nil {
		return nil, err
	}
	b, err := openBroker(ctx, config, name)
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, errors.Join(err, b.close())
	}
	plan := drill.Plan{Name: name, System: b.traits().system, Addrs: b.traits().addrs, Dir: dir}
	f, err := fleet.NewAt(plan.EntriesPath(), drill.ParseEntry)
	if err != nil {
		return nil, errors.Join(err, b.close(), os.RemoveAll(dir))
	}
	r := &Rig{
		Topic: plan.Topic(demoGroup, demoTopic), Group: plan.Group(demoGroup),
		config: config, plan: plan, broker: b, fleet: f, load: newLoad(b, config), counter: newCounter(),
	}
	if config.DB != "" {
		if r.database, err = openDatabase(ctx, config.DB, name, dir); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

// Close ends the load and the workers, and deletes the topics, the groups, the tables and the run log.
func (r *Rig) Close() error {
	r.load.abort()
	err := errors.Join(r.fleet.Close(), r.broker.close())
	if r.database != nil {
		err = errors.Join(err, r.database.close())
	}
	return errors.Join(err, os.RemoveAll(r.plan.Dir))
}

// Workers returns the workers that have not been stopped, the oldest first.
func (r *Rig) Workers() []*fleet.Process { return slices.Clone(r.workers) }

// Work waits until every worker is ready, then until the given time's worth of
// load has been sent, and then until every worker has begun one more message.
// So each of them is busy on return. A user's workers may be too slow for that,
// or the samples' keys too few: they get only a short while longer.
func (r *Rig) Work(ctx context.Context, worth time.Duration) error {
	if err := r.ready(ctx); err != nil {
		return err
	}
	if r.database != nil && r.firstTick == 0 {
		now, err := r.database.second(ctx)
		if err != nil {
			return err
		}
		r.firstTick = now + 1
	}
	r.load.start()
	began, target := time.Now(), r.load.sent()+r.load.messagesIn(worth)
	var before map[string]int
	return r.await(ctx, "the workers to be busy", func() bool {
		if !r.config.demo() && len(r.counter.began) > 0 && time.Since(began) > worth+lull {
			return true
		}
		if before == nil && r.load.sent() >= target {
			before = maps.Clone(r.counter.began)
		}
		idle := func(p *fleet.Process) bool { return r.counter.began[p.Name] == before[p.Name] }
		return before != nil && !slices.ContainsFunc(r.workers, idle) && !r.counter.onlyFailures()
	})
}

// Finish ends the load and lets the workers catch up. It then stops them, so
// that the record is final, and counts.
func (r *Rig) Finish(ctx context.Context) (Result, error) {
	r.load.end()
	if err := r.await(ctx, "the last messages to be sent", r.load.ended); err != nil {
		return Result{}, err
	}
	sent := r.load.sent()
	err := r.catchUp(ctx, sent)
	var lastTick int
	if err == nil && r.database != nil {
		lastTick, err = r.awaitTicks(ctx)
	}
	if err == nil {
		_, err = r.Stop(ctx, fleet.Term, r.Workers()...)
	}
	if err != nil {
		return Result{}, err
	}
	record, err := r.fleet.Record()
	if err != nil {
		return Result{}, err
	}
	r.counter.follow(record)
	result := Result{
		Tally: r.counter.tally(sent), Failures: r.counter.failures, Restarts: r.restarts, Stops: r.stops, demo: r.config.demo(),
		Record: slices.DeleteFunc(slices.Clone(record), func(e drill.Entry) bool { return e.Event != drill.Succeeded }),
	}
	if r.database != nil {
		var rows []int
		rows, err = r.database.numbers(ctx, "ticks")
		result.Ticks = new(countTicks(rows, r.firstTick, lastTick))
	}
	if err == nil && r.config.Kill {
		var rows []int
		rows, err = r.database.numbers(ctx, "effects")
		result.Effects = new(countEffects(rows, sent))
		result.Tally.Lost = max(result.Tally.Lost, result.Effects.Missing)
	}
	return result, err
}

// catchUp waits until every message has ended, or none has for a while. Slow handlers lose nothing by being slow.
func (r *Rig) catchUp(ctx context.Context, sent int) error {
	c := r.counter
	busy := func(p *fleet.Process) bool { return c.began[p.Name] > c.returned[p.Name] }
	moved, ended := time.Now(), 0
	return r.awaitWithin(ctx, time.Hour, "the workers to catch up", func() bool {
		if len(c.ended) > ended {
			moved, ended = time.Now(), len(c.ended)
		}
		still := time.Since(moved) - r.broker.traits().stall
		hopeless := c.onlyFailures() || still > patience || still > silence && !slices.ContainsFunc(r.workers, busy)
		return hopeless || ended >= sent && c.tally(sent).Lost == 0
	})
}

func (r *Rig) await(ctx context.Context, what string, done func() bool) error {
	return r.awaitWithin(ctx, patience+r.broker.traits().stall, what, done)
}

// awaitWithin follows the record until done, or a part of the rig fails.
func (r *Rig) awaitWithin(ctx context.Context, limit time.Duration, what string, done func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %v", limit))
	defer cancel()
	for {
		record, err := r.fleet.Record()
		if err != nil {
			return err
		}
		r.counter.follow(record)
		r.load.handled.Store(int64(len(r.counter.ended)))
		finished := done()
		if err := r.failure(); err != nil || finished {
			return err
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		}
	}
}

// failure reports a load or a worker that has ended unasked.
func (r *Rig) failure() error {
	for _, p := range r.workers {
		if exit, exited := p.Exited(); exited {
			return errors.Join(fmt.Errorf("%s exited by itself", p.Name), exit.Err)
		}
	}
	return r.load.failure()
}
