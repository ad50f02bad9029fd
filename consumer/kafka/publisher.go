package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/wait"
)

// publisher sends its requests itself. sarama's producer cannot be interrupted,
// hides the cause of repeated failures behind a ten-second circuit breaker,
// and writes a key's later messages after failing its earlier ones.
type publisher struct {
	// routes.go finds a message's partition, queue.go writes each partition's
	// messages in order, and outlet.go carries their batches to a broker.

	config  *sarama.Config
	cluster *cluster
	routes  *routes
	discard bool // in a drill

	calls *wait.Writes
	ctx   context.Context // ends at Close
	tasks sync.WaitGroup

	mu      sync.Mutex
	queues  map[partitionID]*queue
	outlets map[string]*outlet // by address
}

// NewPublisher connects a publisher. ctx bounds only this call.
//
// It writes durably: it waits for all in-sync replicas, and its retries neither repeat nor
// reorder messages. It chooses partitions by key as the Java client does, and concurrent calls share
// batches. It outlasts an outage of about 30 s (Producer.Retry.Max times Producer.Retry.Backoff).
// A message that exceeds Producer.MaxMessageBytes (1 MiB by default) gives [consumer.ErrTooLarge] before any is sent.
//
// After an error, or the end of a call's context, what was already on its way may still be
// written. The rest is not, so no message overtakes a failed one of its key.
func (b Broker) NewPublisher(ctx context.Context) (consumer.PublishCloser, error) {
	if drill.Current() != nil {
		p := newPublisher(sarama.NewConfig(), nil)
		p.discard = true
		return p, nil
	}
	config, err := b.config()
	if err != nil {
		return nil, err
	}
	p := newPublisher(config, b.Addrs)
	if _, err = p.cluster.describe(ctx, nil); err == nil {
		err = p.register(ctx)
	}
	if err != nil {
		p.abort()
		return nil, fmt.Errorf("kafka: cannot connect: %w", err)
	}
	return p, nil
}

// newPublisher returns a publisher that connects when it is first used.
func newPublisher(config *sarama.Config, addrs []string) *publisher {
	c := newCluster(config, addrs, "")
	p := &publisher{config: config, cluster: c, routes: newRoutes(c), queues: map[partitionID]*queue{}, outlets: map[string]*outlet{}}
	p.calls = wait.NewWrites()
	p.ctx = p.calls.Alive()
	return p
}

// register shows early that the broker lets this user write.
func (p *publisher) register(ctx context.Context) error {
	return p.persist(ctx, func() error {
		_, err := p.routes.producer(ctx, nil)
		return err
	})
}

func (p *publisher) Publish(ctx context.Context, messages ...consumer.Message) error {
	if err := p.calls.Do(ctx, func(ctx context.Context) error { return p.publish(ctx, messages) }); err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	return nil
}

func (p *publisher) publish(ctx context.Context, messages []consumer.Message) error {
	d := &delivery{left: len(messages), result: make(chan error, 1)}
	entries := make([]entry, len(messages))
	now := time.Now()
	for i := range messages {
		var err error
		if entries[i], err = newEntry(d, new(messages[i].Traced(ctx)), now, p.config.Producer.MaxMessageBytes); err != nil {
			return err
		}
	}
	defer p.finish(d)
	if len(entries) == 0 || p.discard {
		return nil
	}
	targets, err := p.place(ctx, entries)
	if err != nil {
		return err
	}
	if ctx.Err() == nil {
		p.enqueue(entries, targets)
	}
	select {
	case err := <-d.result:
		return err
	case <-ctx.Done():
		return publishError(messages[0].Topic, ended(ctx))
	}
}

func (p *publisher) finish(d *delivery) {
	p.mu.Lock()
	defer p.mu.Unlock()
	d.over = true
}

// place chooses the partition of each entry.
func (p *publisher) place(ctx context.Context, entries []entry) ([]partitionID, error) {
	targets := make([]partitionID, len(entries))
	found := map[string]*route{}
	for i := range entries {
		m := &entries[i].message
		var err error
		if found[m.Topic] == nil {
			err = p.persist(ctx, func() (err error) {
				found[m.Topic], err = p.routes.find(ctx, m.Topic)
				return err
			})
		}
		if err == nil {
			targets[i], err = found[m.Topic].place(m)
		}
		if err != nil {
			return nil, publishError(m.Topic, err)
		}
	}
	return targets, nil
}

func (p *publisher) enqueue(entries []entry, targets []partitionID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, id := range targets {
		q := p.queues[id]
		if q == nil {
			q = &queue{publisher: p, id: id}
			p.queues[id] = q
		}
		q.add(&entries[i])
	}
}

// persist repeats try while it fails in a way that may pass, for a limited time.
func (p *publisher) persist(ctx context.Context, try func() error) error {
	retry := p.config.Producer.Retry
	for began := time.Now(); ; {
		err := try()
		if err == nil || !mayPass(err) || time.Since(began) >= time.Duration(retry.Max)*retry.Backoff {
			return err
		}
		if wait.Sleep(ctx, retry.Backoff); ctx.Err() != nil {
			if errors.Is(err, context.Cause(ctx)) {
				return ended(ctx)
			}
			return fmt.Errorf("%w, after: %w", ended(ctx), err)
		}
	}
}

// mayPass tells an outage or a moving leader from a refusal.
func mayPass(err error) bool {
	code, answered := errors.AsType[sarama.KError](err)
	if !answered {
		return !errors.Is(err, errNoTopic)
	}
	return isAny(code, sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition,
		sarama.ErrReplicaNotAvailable, sarama.ErrRequestTimedOut, sarama.ErrNetworkException, sarama.ErrKafkaStorageError,
		sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend,
		sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable) || lostSequence(code)
}

func publishError(topic string, err error) error {
	if isAny(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge) {
		return fmt.Errorf("a message for topic %q is %w; see the topic's max.message.bytes", topic, consumer.ErrTooLarge)
	}
	return fmt.Errorf("publishing to topic %q: %w", topic, err)
}

func (p *publisher) Close() error {
	err := p.calls.Close()
	p.tasks.Wait()
	p.cluster.link.close()
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	return nil
}

// abort fails the calls under way, and returns once nothing of the publisher is left.
func (p *publisher) abort() {
	p.calls.Interrupt()
	_ = p.Close() // the calls report their own failure
}
