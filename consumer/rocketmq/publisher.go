package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/remoting"
	"github.com/lastcall/lastcall/internal/wait"
)

type publisher struct {
	broker  Broker
	cluster *cluster
	calls   *wait.Writes
	keyless atomic.Uint32
	discard bool // in a drill
}

const (
	sendsAtOnce = 64
	// sendPatience is how long a send is retried. One whose answer was lost is then stored twice.
	sendPatience = 20 * time.Second
)

// NewPublisher connects a publisher. ctx bounds only this call.
//
// It counts only a plain success as confirmation: not a flush or replication timeout.
// A message's key becomes its sharding key and its KEYS, and chooses its queue.
func (b Broker) NewPublisher(ctx context.Context) (consumer.PublishCloser, error) {
	if drill.Current() != nil {
		p := newPublisher(b, newCluster(Broker{}))
		p.discard = true
		return p, nil
	}
	c, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	return newPublisher(b, c), nil
}

func newPublisher(b Broker, c *cluster) *publisher {
	return &publisher{broker: b, cluster: c, calls: wait.NewWrites()}
}

func (p *publisher) Publish(ctx context.Context, messages ...consumer.Message) error {
	if err := p.calls.Do(ctx, func(ctx context.Context) error { return p.publish(ctx, messages) }); err != nil {
		return fmt.Errorf("rocketmq: %w", err)
	}
	return nil
}

// publish sends each key's messages one after another, and different keys side by side.
func (p *publisher) publish(ctx context.Context, messages []consumer.Message) error {
	type lane struct {
		topic, key string
		keyless    int
	}
	var order []lane
	lanes := map[lane][]*consumer.Message{}
	for i := range messages {
		l := lane{topic: messages[i].Topic, key: string(messages[i].Key)}
		if messages[i].Key == nil {
			l.keyless = i + 1
		}
		if lanes[l] == nil {
			order = append(order, l)
		}
		lanes[l] = append(lanes[l], &messages[i])
	}
	var senders errgroup.Group
	var failed atomic.Bool
	senders.SetLimit(sendsAtOnce)
	for _, l := range order {
		senders.Go(func() error {
			for _, m := range lanes[l] {
				if failed.Load() {
					break
				}
				if err := p.send(ctx, *m); err != nil {
					failed.Store(true)
					return fmt.Errorf("publishing to topic %q: %w", m.Topic, err)
				}
			}
			return nil
		})
	}
	return senders.Wait()
}

func (p *publisher) send(ctx context.Context, m consumer.Message) error {
	record, err := toRecord(m.Traced(ctx))
	if err != nil || p.discard {
		return err
	}
	choice := crc32.ChecksumIEEE(m.Key)
	for began, failures := time.Now(), 1; ; failures++ {
		route, err := p.cluster.route(ctx, p.broker.qualify(m.Topic))
		if err == nil && len(route.Writable) == 0 { // which may have been mended since
			route, err = p.cluster.ask(ctx, p.broker.qualify(m.Topic))
		}
		if err != nil {
			return err
		}
		if len(route.Writable) == 0 {
			return errors.New("it has no writable queue")
		}
		if m.Key == nil {
			choice = p.keyless.Add(1)
		}
		q := route.Writable[choice%uint32(len(route.Writable))]
		err = p.cluster.onMaster(ctx, q, func(addr string) error { return p.cluster.Send(ctx, addr, q, record) })
		switch {
		case errors.Is(err, remoting.ErrTooLarge) || remoting.Refused(err, remoting.MessageIllegal):
			return fmt.Errorf("a message of %d bytes is %w, or otherwise illegal: %w", len(record.Body), consumer.ErrTooLarge, err)
		case remoting.Refused(err, remoting.NoPermission):
			return fmt.Errorf("the broker refuses the AccessKey %q, or the topic is not writable: %w", p.broker.AccessKey, err)
		case err == nil || errors.Is(err, net.ErrClosed) || time.Since(began) > sendPatience:
			return err
		case !wait.Sleep(ctx, wait.Backoff(20*time.Millisecond, time.Second, failures)):
			return errors.Join(ctx.Err(), err)
		}
	}
}

func (p *publisher) Close() error {
	defer p.cluster.Close()
	if err := p.calls.Close(); err != nil {
		return fmt.Errorf("rocketmq: %w", err)
	}
	return nil
}
