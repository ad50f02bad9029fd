package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
)

// rehearsal stands between a consumer in a drill and its adapter. The adapter
// sees only throw-away names, and the runtime and the handlers the user's own.
type rehearsal struct {
	Session // set by Connect
	drill   *drill.Drill
	broker  Broker
	// These map a topic's two names to each other.
	standIn, original map[string]string
}

// rehearse puts c in the drill.
func (c *Consumer) rehearse(d *drill.Drill) {
	r := &rehearsal{drill: d, broker: c.broker, standIn: map[string]string{}, original: map[string]string{}}
	notice := drill.Notice{Group: c.config.Group}
	for _, t := range c.config.Topics {
		name := d.Topic(c.config.Group, t.Name)
		r.standIn[t.Name], r.original[name] = name, t.Name
		notice.Topics = append(notice.Topics, t.Name)
		r.watch(c.pools[t.Name])
	}
	c.broker = r
	drill.Tell(notice)
}

// watch wraps the pool's handler, to record each attempt.
func (r *rehearsal) watch(p *pool) {
	attempt := func(ctx context.Context, messages []*Message, handle func() error) (err error) {
		entries := make([]drill.Entry, len(messages)) // made first, since a handler may change its messages
		for i, m := range messages {
			r.restore(m, p.Name)
			entries[i] = entryOf(m)
			entries[i].Lane = drillLane(r.standIn[p.Name], p.Ordering, m)
			r.record(entries[i], drill.Began)
		}
		var results []error // stays nil after a panic
		defer func() {
			failure := drill.Failed
			if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, ErrTimeout) {
				failure = drill.Interrupted
			}
			for i, e := range entries {
				if results != nil && results[i] == nil {
					r.record(e, drill.Succeeded)
				} else {
					r.record(e, failure)
				}
			}
		}()
		err = handle()
		results, _ = p.spread(err, len(messages))
		return err
	}
	if one, batch := p.Handler, p.Batch.Handler; p.batched() {
		p.Batch.Handler = func(ctx context.Context, all []*Message) error {
			return attempt(ctx, all, func() error { return batch(ctx, all) })
		}
	} else {
		p.Handler = func(ctx context.Context, m *Message) error {
			return attempt(ctx, []*Message{m}, func() error { return one(ctx, m) })
		}
	}
}

// restore gives m the user's name for its topic, also where a retry has noted it.
func (r *rehearsal) restore(m *Message, topic string) {
	m.Topic = topic
	if string(m.Header(HeaderOriginTopic)) == r.standIn[topic] {
		m.Headers = append(m.headersWithout(HeaderOriginTopic), Header{HeaderOriginTopic, []byte(topic)})
	}
}

// entryOf gives a negative ID to a message that the drill did not send.
func entryOf(m *Message) drill.Entry {
	id, err := strconv.Atoi(string(m.Header(drill.HeaderID)))
	if err != nil {
		id = -1
	}
	return drill.Entry{ID: id, Partition: m.Partition, Offset: m.Offset, Attempt: m.Attempt}
}

func (r *rehearsal) record(e drill.Entry, event drill.Event) {
	if e.Event = event; e.ID >= 0 {
		r.drill.Record(e)
	}
}

// drillLane is the same in every process, unlike the lanes that dispatch uses.
func drillLane(topic string, ordering Ordering, m *Message) int64 {
	hash := fnv.New64a()
	switch {
	case ordering == OrderByPartition:
		fmt.Fprintf(hash, "%s/%d", topic, m.Partition)
	case ordering == OrderByKey && m.Key != nil:
		fmt.Fprintf(hash, "%s/%d/%s", topic, m.Partition, m.Key)
	default:
		return 0
	}
	return int64(hash.Sum64() | 1)
}

func renamed(names map[string]string, name string) string { return cmp.Or(names[name], name) }

func (r *rehearsal) Connect(ctx context.Context, s Subscription) (_ Session, err error) {
	s.Logger.Warn("IN A DRILL: consuming throw-away topics instead of the real ones", "drill", r.drill.Name)
	standIns := Subscription{Group: r.drill.Group(s.Group), Topics: map[string]string{}, Logger: s.Logger}
	for topic, name := range r.standIn {
		if err := r.drill.AwaitCreated(ctx, name); err != nil {
			return nil, err
		}
		standIns.Topics[name] = "" // the adapter's default derives from a throw-away name
		if slices.Contains(s.DurableRetry, topic) {
			standIns.DurableRetry = append(standIns.DurableRetry, name)
		}
	}
	if r.Session, err = r.broker.Connect(ctx, standIns); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *rehearsal) Consume(assign func(Assignment) *Claim) error {
	return r.Session.Consume(func(a Assignment) *Claim {
		if a.RetryOf == "" && a.Partition >= 0 { // retries alone bring no load
			defer drill.Tell(drill.Notice{Assigned: a.Topic})
		}
		a.Topic, a.RetryOf = renamed(r.original, a.Topic), renamed(r.original, a.RetryOf)
		return assign(a)
	})
}

func (r *rehearsal) Commit(ctx context.Context, commits []Commit) []error {
	commits = slices.Clone(commits)
	for i := range commits {
		commits[i].Topic = renamed(r.standIn, commits[i].Topic)
	}
	return r.Session.Commit(ctx, commits)
}

func (r *rehearsal) DeadLetter(ctx context.Context, m Message) error {
	m.Topic = renamed(r.standIn, m.Topic)
	err := r.Session.DeadLetter(ctx, m)
	if err == nil {
		r.record(entryOf(&m), drill.DeadLettered)
	}
	return err
}

func (r *rehearsal) Requeues(topic string) bool {
	requeuer, ok := r.Session.(Requeuer)
	return ok && requeuer.Requeues(r.standIn[topic])
}

func (r *rehearsal) Requeue(ctx context.Context, claim *Claim, m Message, delay time.Duration) error {
	m.Topic = renamed(r.standIn, m.Topic)
	return r.Session.(Requeuer).Requeue(ctx, claim, m, delay)
}
