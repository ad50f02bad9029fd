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

// Publisher writes to RocketMQ, and counts only a plain success as confirmation:
// not a flush or replication timeout. A message's key becomes its sharding key
// and its KEYS, and chooses its queue. It is safe for concurrent use.
type Publisher struct {
	broker  Broker
	cluster *cluster
	keyless atomic.Uint32
	discard bool // in a drill
}

var _ consumer.Publisher = (*Publisher)(nil)

const (
	sendsAtOnce = 64
	// sendPatience is how long a send is retried. One whose answer was lost is then stored twice.
	sendPatience = 20 * time.Second
)

// NewPublisher connects a publisher. ctx bounds only this call. Register the
// result as a resource of the app, so that it closes after the handlers that use it.
func (b Broker) NewPublisher(ctx context.Context) (*Publisher, error) {
	if drill.Current() != nil {
		return &Publisher{cluster: newCluster(Broker{}), discard: true}, nil
	}
	c, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Publisher{broker: b, cluster: c}, nil
}

// Publish implements [consumer.Publisher]. Each key's messages go one after another, and different keys side by side.
func (p *Publisher) Publish(ctx context.Context, messages ...consumer.Message) error {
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
					return fmt.Errorf("rocketmq: publishing to topic %q: %w", m.Topic, err)
				}
			}
			return nil
		})
	}
	return senders.Wait()
}

func (p *Publisher) send(ctx context.Context, m consumer.Message) error {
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

// Close disconnects. Calls of Publish that are under way fail.
func (p *Publisher) Close() error {
	p.cluster.Close()
	return nil
}
