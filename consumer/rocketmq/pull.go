package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/remoting"
	"github.com/lastcall/lastcall/internal/wait"
)

// pullSize is above the broker's default cap of 32, which an operator may raise.
const pullSize = 256

// pull does not use the client's PullFrom, which ignores its context and decodes each batch twice.
func (h *hold) pull(ctx context.Context, offset int64, size int) (remoting.Pulled, error) {
	kind, filter := h.broker.filter()
	return h.cluster.pull(ctx, remoting.Pull{Group: h.group, Queue: h.id, Offset: offset, Most: size, FilterType: kind, Filter: filter, Wait: 5 * time.Second})
}

// feed delivers until the queue is unwanted or lost. If the broker moves the
// position, by retention or an operator's reset, it notes the new one and returns.
func (h *hold) feed(offset int64, stored bool) {
	ctx, release := wait.Either(h.wanted, h.alive)
	defer release()
	f := &feeder{hold: h, current: h.claims[h.id.Topic]}
	for failures := 0; f.awaitRoom(ctx); {
		result, err := h.pull(ctx, offset, pullSize)
		switch {
		case err != nil:
		case result.Moved:
			if stored {
				h.logger.Error("the broker has moved the position, by retention or a reset", "from", offset, "to", result.Next)
			}
			h.reset.Store(&result.Next)
			return
		default:
			offset, err = f.deliver(ctx, result.Messages, max(offset, result.Next))
		}
		if ctx.Err() != nil {
			return
		}
		f.report(result.End, err)
		if err == nil {
			failures = 0
			continue
		}
		if failures++; failures%30 == 3 {
			h.logger.Warn("cannot pull; retrying", "error", err)
		}
		wait.Sleep(ctx, wait.Backoff(20*time.Millisecond, time.Second, failures))
	}
}

// feeder passes pulled messages to a claim. The retry queue mixes the group's
// topics, and has one offset, so it feeds one topic's claim at a time, and
// turns to another only when that has settled everything.
type feeder struct {
	*hold
	current *consumer.Claim // nil until the retry queue's first message
	batch   []consumer.Message
}

func (f *feeder) awaitRoom(ctx context.Context) bool {
	for ctx.Err() == nil && f.current != nil && f.current.Room() == 0 {
		select {
		case <-f.room:
		case <-ctx.Done():
		case <-time.After(5 * time.Second):
			f.report(f.cluster.end(ctx, f.id))
		}
	}
	return ctx.Err() == nil
}

func (f *feeder) report(end int64, err error) {
	if f.current != nil {
		f.current.Fetched(end, err)
	}
}

// deliver returns the offset to pull next: end, or after an error that of the first message not delivered.
func (f *feeder) deliver(ctx context.Context, pulled []remoting.Stored, end int64) (int64, error) {
	for i := range pulled {
		stored := &pulled[i]
		if tags := f.broker.Tags; len(tags) > 0 && !slices.Contains(tags, stored.Property(HeaderTag)) {
			continue // another tag with the same hash
		}
		name := f.id.Topic
		if name == f.retryTopic {
			name = cmp.Or(stored.Property(primitive.PropertyRetryTopic), name)
		}
		if f.claims[name] != f.current || f.current == nil {
			if err := f.turnTo(ctx, name, stored); err != nil {
				return stored.Offset, err
			}
		}
		if f.claims[name] != nil {
			f.batch = append(f.batch, f.convert(stored, f.topics[name]))
		}
	}
	f.flush()
	if f.current != nil {
		f.current.Skip(end)
	}
	return end, nil
}

func (f *feeder) flush() {
	if len(f.batch) > 0 {
		f.current.Deliver(f.batch)
		clear(f.batch)
		f.batch = f.batch[:0]
	}
}

func (f *feeder) turnTo(ctx context.Context, name string, stored *remoting.Stored) error {
	f.flush()
	// A claim without room may be draining, and then has dropped what it was given.
	for polls := 1; f.current != nil && (f.current.Pending() > 0 || f.current.Room() == 0); polls++ {
		if polls == 100 {
			f.logger.Warn("retries wait for an unsettled retry of another topic", "waiting", name, "offset", stored.Offset)
		}
		if !wait.Sleep(ctx, wait.Backoff(time.Millisecond, 100*time.Millisecond, polls)) {
			return context.Cause(ctx)
		}
	}
	if claim := f.claims[name]; claim != nil {
		f.current = claim
		return nil
	}
	// During a deploy that adds a topic, another member may know it.
	const oneMinute, tries = 5, 64
	level := oneMinute
	if stored.Reconsumes >= tries {
		level = -1
	}
	f.logger.Warn("sending back a retry of a topic that this member does not consume", "origin", name, "offset", stored.Offset, "to_dead_letters", level < 0)
	if err := f.sendBack(ctx, stored.Offset, level); err != nil {
		return err
	}
	for _, claim := range f.claims { // any of them can carry the commit past it
		f.current = cmp.Or(f.current, claim)
	}
	return nil
}

func (f *feeder) convert(stored *remoting.Stored, topic string) consumer.Message {
	m, err := toMessage(stored, topic, f.partition)
	if err != nil {
		f.logger.Error("cannot decompress a message; its handler gets the body as it is", "offset", m.Offset, "error", err)
	}
	if f.id.Topic == f.retryTopic {
		m.Attempt = int(stored.Reconsumes)
	}
	if key := f.broker.Key; key != nil {
		if err := guard.Call(func() error { m.Key = key(new(m)); return nil }); err != nil {
			f.logger.Error("the Key function panicked; using the default key", "offset", m.Offset, guard.Stack(err))
		}
	}
	return m
}

// sendBack has the broker copy a message at a delay level. The request names it
// by its place in the commit log, which a pull of that one message gives.
func (h *hold) sendBack(ctx context.Context, offset int64, level int) error {
	// A group without retry queues confirms a send-back, and throws the message away.
	if route, err := h.cluster.route(ctx, h.retryTopic); err != nil || len(route.Writable) == 0 {
		return errors.Join(errors.New("the group has no retry queue"), err)
	}
	result, err := h.pull(ctx, offset, 1)
	if err != nil {
		return err
	}
	found := result.Messages
	if len(found) == 0 || found[0].Offset != offset {
		return fmt.Errorf("the broker no longer has offset %d", offset)
	}
	return h.cluster.onMaster(ctx, h.id, func(addr string) error {
		return h.cluster.SendBack(ctx, addr, h.group, h.id, found[0].LogOffset, level)
	})
}
