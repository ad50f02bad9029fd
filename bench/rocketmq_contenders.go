package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	stock "github.com/apache/rocketmq-client-go/v2"
	push "github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/rocketmq"
)

func rocketMQAt(addr string) consumer.Broker { return rocketmq.Broker{NameServers: []string{addr}} }

const (
	// pullBatch is the most that a broker gives by default.
	pullBatch = 32
	// pushGrace lets pulls and handlers end. Shutdown waits for neither, and can panic under a pull.
	pushGrace = 100 * time.Millisecond
)

// pushMode is a way to run the stock push consumer.
type pushMode struct {
	name    string
	orderly bool
	// perCall is how many messages share a callback, and so a verdict.
	perCall int
}

var (
	concurrentPush        = pushMode{"concurrent", false, 1}
	orderlyPush           = pushMode{"orderly", true, 1}
	batchedConcurrentPush = pushMode{"concurrent-batched", false, pullBatch}
	batchedOrderlyPush    = pushMode{"orderly-batched", true, pullBatch}
)

func (m pushMode) settings(concurrency int) string {
	if m.perCall > 1 {
		return fmt.Sprintf("the same mode with up to %d messages to a callback, which handles them in turn and gives one verdict for all.", m.perCall)
	}
	mode := fmt.Sprintf("%d goroutines and the widest offset span; no order", concurrency)
	if m.orderly {
		mode = "one at a time in each queue"
	}
	return fmt.Sprintf("rocketmq-client-go %s, the push consumer; %s. One message to a callback, pulls of %d, "+
		"from the first offset, an explicit name server and a unique instance name. It stops by Suspend, a wait of %v, and Shutdown.",
		moduleVersion("github.com/apache/rocketmq-client-go/v2"), mode, pullBatch, pushGrace)
}

// consumer returns a consumeFunc whose members hold no queue until that many have
// first been listed together. The orderly mode would otherwise stall as the group forms.
func (m pushMode) consumer(concurrency, members int) consumeFunc {
	var formed atomic.Bool
	share := func(group, id string, queues []*primitive.MessageQueue, listed []string) []*primitive.MessageQueue {
		if len(listed) < members && !formed.Load() {
			return nil
		}
		formed.Store(true)
		return push.AllocateByAveragely(group, id, queues, listed)
	}
	return func(ctx context.Context, s subscription) error {
		c, err := stock.NewPushConsumer(
			push.WithNsResolver(primitive.NewPassthroughResolver([]string{s.addr})),
			push.WithGroupName(s.group),
			push.WithInstance(rand.Text()),
			push.WithStrategy(share),
			push.WithConsumeFromWhere(push.ConsumeFromFirstOffset),
			push.WithConsumerOrder(m.orderly),
			push.WithPullBatchSize(pullBatch),
			push.WithConsumeMessageBatchMaxSize(m.perCall),
			push.WithConsumeGoroutineNums(concurrency),
			push.WithConsumeConcurrentlyMaxSpan(65535), // At the default of 1,000, pulls pause for 50 ms at a time.
		)
		if err != nil {
			return err
		}
		err = c.Subscribe(s.topic, push.MessageSelector{}, func(_ context.Context, batch ...*primitive.MessageExt) (push.ConsumeResult, error) {
			for _, message := range batch {
				_ = s.handle(message.Body) // No handler of this suite fails.
			}
			return push.ConsumeSuccess, nil
		})
		if err != nil {
			return err
		}
		if err := c.Start(); err != nil {
			return err
		}
		<-ctx.Done()
		c.Suspend()
		time.Sleep(pushGrace)
		return c.Shutdown()
	}
}

// rocketMQContenders puts lastcall and the modes through the same measurement, of a group with that many members.
func rocketMQContenders(concurrency, members int, modes []pushMode,
	measure func(ctx context.Context, e *env, consume consumeFunc, ordered bool) (sample, error),
) []contender {
	all := []contender{{
		"lastcall", fmt.Sprintf("concurrency %d; otherwise the defaults, which include key order.", concurrency),
		func(ctx context.Context, e *env) (sample, error) {
			return measure(ctx, e, consumeLastcall(rocketMQAt, concurrency), true)
		},
	}}
	for _, m := range modes {
		all = append(all, contender{m.name, m.settings(concurrency), func(ctx context.Context, e *env) (sample, error) {
			return measure(ctx, e, m.consumer(concurrency, members), m.orderly)
		}})
	}
	return all
}
