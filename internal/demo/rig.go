package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall/lastcall/internal/fleet"
)

const (
	// patience bounds each step of a rig. It is far above a loaded machine's needs.
	patience = 90 * time.Second
	// silence is how long the record may stand still before what it lacks counts as lost.
	silence = 20 * time.Second
)

// Config sets up a [Rig].
type Config struct {
	// Worker is the program, with its first arguments, that passes its last argument to [Work].
	Worker []string
	// Kafka is a broker's host:port. Default: an embedded broker.
	Kafka string
	// RocketMQ is a name server's host:port, to use instead of Kafka.
	RocketMQ string
	// DB is a DSN, or [Embedded]. With one, the workers also run a scheduled job. Default: no database.
	DB string
	// Kill makes [Run] use SIGKILL, and the handlers write to DB through the idempotency store.
	// Repeats are then harmless, so the load outlasts an outage by sending again.
	Kill bool
	// SessionTimeout is how long a Kafka group waits for a killed worker. Default: the adapter's, or with Kill a short one.
	SessionTimeout time.Duration
	// LockLease must equal the RocketMQ brokers'. A killed worker's queues wait that long. Default: 60 s, as theirs.
	LockLease time.Duration
	// ExtraLatency is added to every handler, to keep more of them running at once.
	ExtraLatency time.Duration
}

// Rig is a throw-away topic and group, a steady load, and the workers that
// consume it. Call its methods from one goroutine.
type Rig struct {
	// Topic and Group are unique to the rig.
	Topic, Group string

	config   Config
	broker   broker
	database *database // or nil
	// firstTick is the first second at which the job had to run.
	firstTick int
	fleet     *fleet.Fleet[Handled]
	load      *load
	workers   []*fleet.Process
	started   int
}

// Stop is how a worker ended.
type Stop struct {
	Worker string
	fleet.Exit
}

// Result is what a rig's workers did.
type Result struct {
	Tally Tally
	// Ticks is nil without a database.
	Ticks *Ticks
	// Effects is nil unless [Config.Kill] is set.
	Effects *Effects
	Record  []Handled
	// Unclean is the failure of the last workers' stops, if any.
	Unclean error
}

// String is the demo's last line.
func (r Result) String() string {
	line := r.Tally.String()
	if r.Ticks != nil {
		line += "  " + r.Ticks.String()
	}
	if r.Effects != nil {
		line += fmt.Sprintf("  applied-twice %d", r.Effects.Twice)
	}
	return line
}

// NewRig creates the topic. The load begins with the first call of [Rig.Work]. Close the rig.
func NewRig(ctx context.Context, config Config) (*Rig, error) {
	name := "lastcall-demo-" + strings.ToLower(rand.Text()[:10])
	b, err := openBroker(ctx, config, name)
	if err != nil {
		return nil, err
	}
	f, err := fleet.New(parseHandled)
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	r := &Rig{Topic: name, Group: name, config: config, broker: b, fleet: f, load: newLoad(b, name, config.Kill)}
	if config.DB != "" {
		if r.database, err = openDatabase(ctx, config.DB, name); err != nil {
			r.database = nil
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

// Close ends the load and the workers, and deletes the topics, the group and the tables.
func (r *Rig) Close() error {
	r.load.abort()
	err := errors.Join(r.fleet.Close(), r.broker.close())
	if r.database != nil {
		err = errors.Join(err, r.database.close())
	}
	return err
}

// Workers returns the workers that have not been stopped, the oldest first.
func (r *Rig) Workers() []*fleet.Process { return slices.Clone(r.workers) }

// Launch starts n workers and does not wait for them.
func (r *Rig) Launch(n int) ([]*fleet.Process, error) {
	for range n {
		r.started++
		name := fmt.Sprintf("worker-%d", r.started)
		settings, err := json.Marshal(workerSettings{name, r.Topic, r.Group, r.broker.endpoint(), r.config.ExtraLatency, r.config.Kill})
		if err != nil {
			return nil, err
		}
		args := append(slices.Clone(r.config.Worker[1:]), string(settings))
		var dsn string
		if r.database != nil {
			dsn = r.database.dsn
		}
		p, err := r.fleet.Start(fleet.Command{Name: name, Path: r.config.Worker[0], Args: args, Env: []string{dsnVariable + "=" + dsn}})
		if err != nil {
			return nil, err
		}
		r.workers = append(r.workers, p)
	}
	return r.Workers()[len(r.workers)-n:], nil
}

// Start starts n workers and waits until each has been given a partition.
func (r *Rig) Start(ctx context.Context, n int) ([]*fleet.Process, error) {
	started, err := r.Launch(n)
	if err == nil {
		err = r.ready(ctx, started)
	}
	if err != nil {
		return nil, err
	}
	return started, nil
}

func (r *Rig) ready(ctx context.Context, workers []*fleet.Process) error {
	ctx, cancel := r.withPatience(ctx)
	defer cancel()
	for _, p := range workers {
		if err := p.Ready(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stop signals the workers at the same moment and waits for them to exit. An
// unclean stop is not its error, but that stop's Err.
func (r *Rig) Stop(ctx context.Context, signal fleet.Signal, workers ...*fleet.Process) ([]Stop, error) {
	ctx, cancel := r.withPatience(ctx)
	defer cancel()
	for _, p := range workers {
		if err := p.Signal(signal); err != nil {
			return nil, errors.Join(err, r.failure())
		}
	}
	var stops []Stop
	for _, p := range workers {
		exit, err := p.Wait(ctx)
		if err != nil {
			return nil, err
		}
		stops = append(stops, Stop{p.Name, exit})
		r.workers = slices.DeleteFunc(r.workers, func(w *fleet.Process) bool { return w == p })
	}
	return stops, nil
}

// Work waits until every worker is ready, then until the given time's worth of
// load has been sent, and then until every worker has handled one more message.
// So each of them is busy on return.
func (r *Rig) Work(ctx context.Context, worth time.Duration) error {
	if err := r.ready(ctx, r.workers); err != nil {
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
	target := r.load.sent() + messagesIn(worth)
	idle := r.Workers()
	var seen int
	return r.await(ctx, "the workers to be busy", func(record []Handled) bool {
		if seen > 0 && r.load.sent() >= target {
			for _, h := range record[seen:] {
				idle = slices.DeleteFunc(idle, func(p *fleet.Process) bool { return p.Name == h.Worker })
			}
		}
		seen = len(record)
		return len(idle) == 0
	})
}

// Finish ends the load and lets the workers catch up. It then stops them, so
// that the record is final, and counts.
func (r *Rig) Finish(ctx context.Context) (Result, error) {
	r.load.end()
	if err := r.await(ctx, "the last messages to be sent", func([]Handled) bool { return r.load.ended() }); err != nil {
		return Result{}, err
	}
	sent := r.load.sent()
	size, grew := 0, time.Now()
	err := r.await(ctx, "the workers to catch up", func(record []Handled) bool {
		if len(record) > size {
			size, grew = len(record), time.Now()
		}
		return size >= sent && count(sent, record).Lost == 0 || time.Since(grew) > silence+r.broker.traits().stall
	})
	var lastTick int
	if err == nil && r.database != nil {
		lastTick, err = r.awaitTicks(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	stops, err := r.Stop(ctx, fleet.Term, r.Workers()...)
	if err != nil {
		return Result{}, err
	}
	record, err := r.fleet.Record()
	result := Result{Tally: count(sent, record), Record: record}
	for _, s := range stops {
		result.Unclean = errors.Join(result.Unclean, s.Err)
	}
	if err == nil && r.database != nil {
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

// await polls the record until done accepts it, or a part of the rig fails.
func (r *Rig) await(ctx context.Context, what string, done func([]Handled) bool) error {
	ctx, cancel := r.withPatience(ctx)
	defer cancel()
	for {
		record, err := r.fleet.Record()
		finished := err == nil && done(record)
		if err := errors.Join(err, r.failure()); err != nil || finished {
			return err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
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

func (r *Rig) withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := patience + r.broker.traits().stall
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %v", limit))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
