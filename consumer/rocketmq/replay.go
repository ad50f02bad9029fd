package rocketmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"golang.org/x/sync/errgroup"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/remoting"
	"github.com/lastcall/lastcall/internal/wait"
)

// While a group holds any lock, the broker turns a plain send to its retry topic
// into a dead letter. So a copy is stored in a staging topic that nobody consumes,
// and sent back from there. Only a copy in the retry topic counts as replayed.

const (
	stagingPrefix = "%REPLAY%"
	// shortestDelay is the level of a send-back, which cannot go without one.
	shortestDelay = 1
	barrierMark   = "lastcall-1-barrier"
)

func (a *admin) Replayed(ctx context.Context, to operator.Target, readOnly bool, found func([]byte)) error {
	staging, err := a.Partitions(ctx, stagingPrefix+to.Group)
	if errors.Is(err, operator.ErrNoTopic) {
		return nil
	} else if err != nil {
		return err
	}
	for _, p := range staging {
		if !readOnly && p.End > p.Oldest {
			if err := a.awaitDelayed(ctx, p); err != nil {
				return err
			}
		}
		err := operator.Scan(ctx, a, p, func(m *consumer.Message) error {
			if m.Header(consumer.HeaderReplayNote) != nil {
				found(m.Header(consumer.HeaderReplayOf))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return operator.ScanHeader(ctx, a, retryPrefix+to.Group, consumer.HeaderReplayOf, found)
}

// awaitDelayed returns once the broker has released the send-backs that it holds. It
// releases a level's messages in order, so this sends one more and waits for that.
func (a *admin) awaitDelayed(ctx context.Context, p operator.Partition) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute, errors.New("the broker has not released its delayed messages in 2m"))
	defer cancel()
	q, token := a.queue(p), rand.Text()
	barrier := remoting.Record{
		Body: []byte{0}, BornMillis: time.Now().UnixMilli(),
		Properties: property(barrierMark, token) + property(primitive.PropertyDelayTimeLevel, fmt.Sprint(shortestDelay)),
	}
	err := a.cluster.onMaster(ctx, q, func(addr string) error { return a.cluster.Send(ctx, addr, q, barrier) })
	for pulled := (remoting.Pulled{Next: p.End}); err == nil; {
		pulled, err = a.pull(ctx, q, pulled.Next)
		if slices.ContainsFunc(pulled.Messages, func(s remoting.Stored) bool { return s.Property(barrierMark) == token }) {
			return nil
		}
	}
	return err
}

// stage returns a queue of the staging topic on each broker that has the origin, where the group's members are known.
func (a *admin) stage(ctx context.Context, to operator.Target) ([]remoting.Queue, error) {
	name := a.broker.qualify(stagingPrefix + to.Group)
	if queues := a.stages[to]; queues != nil {
		return queues, nil
	}
	origin, err := a.cluster.route(ctx, a.broker.qualify(to.Topic))
	if err != nil {
		return nil, err
	}
	var queues []remoting.Queue
	for _, q := range origin.Readable {
		if addr := origin.Masters[q.Broker]; q.ID == 0 && addr != "" {
			q.Topic = name
			if err := a.ensure(ctx, addr, q); err != nil {
				return nil, fmt.Errorf("topic %q is missing on %s and cannot be created; create it with one queue: %w", name, q.Broker, err)
			}
			queues = append(queues, q)
		}
	}
	if queues == nil {
		return nil, fmt.Errorf("topic %q has no master", to.Topic)
	}
	a.stages[to] = queues
	return queues, nil
}

func (a *admin) ensure(ctx context.Context, addr string, q remoting.Queue) error {
	routed := func() bool {
		route, _ := a.cluster.ask(ctx, q.Topic)
		return slices.Contains(route.Writable, q)
	}
	if routed() {
		return nil
	}
	// A busy broker answers late but creates it all the same, so only a refusal is final.
	if refusal, ok := errors.AsType[*remoting.Refusal](a.cluster.CreateTopic(ctx, addr, q.Topic, 1)); ok {
		return refusal
	}
	for began := time.Now(); time.Since(began) < 10*time.Second && wait.Sleep(ctx, 20*time.Millisecond); {
		if routed() {
			return nil
		}
	}
	return errors.New("the name servers do not list it")
}

func (a *admin) Redeliver(ctx context.Context, to operator.Target, copies []consumer.Message) error {
	// A group without retry queues confirms a send-back, and throws the message away.
	if route, err := a.cluster.route(ctx, a.broker.qualify(retryPrefix+to.Group)); err != nil || len(route.Writable) == 0 {
		return errors.Join(fmt.Errorf("group %q is unknown, or has no retry queue", to.Group), err)
	}
	queues, err := a.stage(ctx, to)
	if err != nil {
		return err
	}
	var lanes [sendsAtOnce][]consumer.Message
	for i, m := range copies {
		lane := uint32(i)
		if m.Key != nil {
			lane = crc32.ChecksumIEEE(m.Key)
		}
		lanes[lane%sendsAtOnce] = append(lanes[lane%sendsAtOnce], m)
	}
	var senders errgroup.Group
	for i, lane := range lanes {
		senders.Go(func() error {
			for _, m := range lane {
				if err := a.redeliver(ctx, to, queues[i%len(queues)], m); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return senders.Wait()
}

// redeliver repeats only what the broker has refused as busy: a send-back whose answer was lost may have been done.
func (a *admin) redeliver(ctx context.Context, to operator.Target, q remoting.Queue, m consumer.Message) error {
	record, err := toRecord(m)
	if err != nil {
		return err
	}
	record.Properties += property(primitive.PropertyRetryTopic, a.broker.qualify(to.Topic))
	record.Reconsumes = -1 // the send-back adds one, and the copy should have all its attempts
	for began, failures := time.Now(), 1; ; failures++ {
		err = a.cluster.onMaster(ctx, q, func(addr string) error {
			logOffset, err := a.cluster.Store(ctx, addr, q, record)
			if err != nil {
				return err
			}
			return a.cluster.SendBack(ctx, addr, a.broker.qualify(to.Group), q, logOffset, shortestDelay)
		})
		if errors.Is(err, remoting.ErrTooLarge) || remoting.Refused(err, remoting.MessageIllegal) {
			return fmt.Errorf("a message of %d bytes is %w, or otherwise illegal: %w", len(record.Body), consumer.ErrTooLarge, err)
		}
		if !remoting.Refused(err, remoting.Busy) || time.Since(began) > sendPatience || !wait.Sleep(ctx, wait.Backoff(20*time.Millisecond, time.Second, failures)) {
			return err
		}
	}
}

func (a *admin) Note(ctx context.Context, to operator.Target, notes []consumer.Message) error {
	if _, err := a.stage(ctx, to); err != nil {
		return err
	}
	for i := range notes {
		notes[i].Topic = stagingPrefix + to.Group
	}
	return a.Publish(ctx, notes...)
}
