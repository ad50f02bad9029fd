package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/fleet"
)

func (r *Rig) planOf(worker string) drill.Plan {
	plan := r.plan
	plan.Worker = worker
	return plan
}

// Launch starts n workers and does not wait for them.
func (r *Rig) Launch(n int) ([]*fleet.Process, error) {
	for range n {
		r.started++
		c := fleet.Command{Name: fmt.Sprintf("worker-%d", r.started), Path: r.config.Worker[0], Args: slices.Clone(r.config.Worker[1:]), Plain: true, Log: r.config.Log}
		plan, err := json.Marshal(r.planOf(c.Name))
		if err != nil {
			return nil, err
		}
		c.Env = []string{drill.Variable + "=" + string(plan)}
		if r.config.demo() {
			settings, err := json.Marshal(workerSettings{r.broker.traits().patience, r.config.ExtraLatency, r.config.Kill})
			if err != nil {
				return nil, err
			}
			var dsn string
			if r.database != nil {
				dsn = r.database.dsn
			}
			c.Args, c.Env = append(c.Args, string(settings)), append(c.Env, dsnVariable+"="+dsn)
		}
		p, err := r.fleet.Start(c)
		if err != nil {
			return nil, err
		}
		r.workers = append(r.workers, p)
	}
	return r.Workers()[len(r.workers)-n:], nil
}

// Start starts n workers and waits until each has been given a partition. The
// rig's first runs alone until it has shown that it keeps to the drill.
func (r *Rig) Start(ctx context.Context, n int) ([]*fleet.Process, error) {
	before := len(r.workers)
	if r.started == 0 {
		if err := r.launchFirst(ctx); err != nil {
			return nil, err
		}
		n--
	}
	_, err := r.Launch(n)
	if err == nil {
		err = r.ready(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r.Workers()[before:], nil
}

func (r *Rig) launchFirst(ctx context.Context) error {
	launched, err := r.Launch(1)
	if err != nil {
		return err
	}
	name := launched[0].Name
	joined := func() bool {
		_, err := r.planOf(name).Notices()
		return err == nil
	}
	err = r.awaitWithin(ctx, r.config.ReportTimeout, "a report from "+name, joined)
	if err != nil && ctx.Err() == nil && !joined() {
		return errors.Join(fmt.Errorf("%s never reported, so it is not in the drill and may have used its real broker: it must be built with lastcall, and get %s and the temporary directory from any wrapper", name, drill.Variable), err)
	}
	return err
}

// ready waits until each consumer of each worker has been given a partition. The first time, it also aims the load.
func (r *Rig) ready(ctx context.Context) error {
	var failure error
	var consumers []drill.Notice
	err := r.await(ctx, "each of the workers' consumers to start and be given a partition", func() bool {
		all := true
		for _, p := range r.workers {
			var ready bool
			if consumers, ready, failure = r.serve(ctx, p.Name); failure != nil {
				return true
			}
			all = all && ready
		}
		return all
	})
	if err = errors.Join(err, failure); err != nil || r.load.message != nil {
		return err
	}
	// The demo's values are their ids. A drill's numbers must differ from those of any earlier one.
	samples, first := []Sample{{Value: placeholder}}, int64(0)
	if !r.config.demo() {
		samples, first = r.config.Samples, time.Now().UnixMicro()
	}
	if samples, r.unfed, err = route(samples, r.plan, consumers); err == nil {
		r.load.message = func(id int) consumer.Message { return samples[id%len(samples)].message(id, first+int64(id)) }
	}
	return err
}

// serve creates the topics that a worker's consumers wait for.
func (r *Rig) serve(ctx context.Context, worker string) (consumers []drill.Notice, ready bool, _ error) {
	notices, err := r.planOf(worker).Notices()
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, false, err
	}
	assigned := map[string]bool{}
	for _, n := range notices {
		if assigned[n.Assigned] = true; n.Group != "" {
			consumers = append(consumers, n)
		}
	}
	ready = len(consumers) > 0
	for _, c := range consumers {
		for _, topic := range c.Topics {
			if err := r.create(ctx, r.plan.Group(c.Group), r.plan.Topic(c.Group, topic)); err != nil {
				return nil, false, err
			}
		}
		ready = ready && slices.ContainsFunc(c.Topics, func(topic string) bool { return assigned[r.plan.Topic(c.Group, topic)] })
	}
	return consumers, ready, nil
}

func (r *Rig) create(ctx context.Context, group, topic string) error {
	if slices.Contains(r.created, topic) {
		return nil
	}
	if err := r.broker.create(ctx, group, topic); err != nil {
		return fmt.Errorf("creating topic %s on %s: %w", topic, r.broker.traits().where, err)
	}
	r.created = append(r.created, topic)
	return r.plan.MarkCreated(topic)
}
