package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
)

// Publisher writes to Kafka durably: it waits for all in-sync replicas, and its
// retries neither repeat nor reorder messages. It chooses partitions by key as
// the Java client does. It is safe for concurrent use.
type Publisher struct {
	producer sarama.SyncProducerContext
	maxBytes int
	cut      func()

	mu      sync.Mutex
	closed  bool
	senders sync.WaitGroup
}

var _ consumer.Publisher = (*Publisher)(nil)

// closeTimeout bounds Close when the broker does not answer.
const closeTimeout = 5 * time.Second

// NewPublisher connects a publisher. ctx bounds only this call. Register the
// result as a resource of the app, so that it closes after the handlers that use it.
func (b Broker) NewPublisher(ctx context.Context) (*Publisher, error) {
	config, err := b.config()
	if err != nil {
		return nil, err
	}
	// The producer's own errors would not say which address or credential is wrong.
	cluster := newCluster(config, b.Addrs, "")
	defer cluster.link.close()
	if _, err := cluster.describe(ctx, nil); err != nil {
		return nil, fmt.Errorf("kafka: cannot connect: %w", err)
	}
	p, err := newPublisher(ctx, b.Addrs, config)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return p, nil
}

func newPublisher(ctx context.Context, addrs []string, config *sarama.Config) (*Publisher, error) {
	config, cut := withSockets(config)
	stayed := context.AfterFunc(ctx, cut)
	producer, err := sarama.NewSyncProducer(addrs, config)
	if !stayed() {
		if err == nil {
			_ = producer.Close()
		}
		err = context.Cause(ctx)
	}
	if err != nil {
		cut()
		return nil, fmt.Errorf("cannot start a producer: %w", err)
	}
	return &Publisher{producer: producer.(sarama.SyncProducerContext), maxBytes: config.Producer.MaxMessageBytes, cut: cut}, nil
}

// Publish implements [consumer.Publisher]. A message that exceeds
// Producer.MaxMessageBytes (1 MiB by default) gives [consumer.ErrTooLarge]
// before any is sent. If ctx ends first, the messages may still be written.
func (p *Publisher) Publish(ctx context.Context, messages ...consumer.Message) error {
	records := make([]*sarama.ProducerMessage, len(messages))
	for i, m := range messages {
		records[i] = toRecord(m)
		const batchFormat = 2
		if size := records[i].ByteSize(batchFormat); size > p.maxBytes {
			return fmt.Errorf("kafka: a message of %d bytes for topic %q is %w: Producer.MaxMessageBytes is %d", size, m.Topic, consumer.ErrTooLarge, p.maxBytes)
		}
		if m.Topic == "" {
			return errors.New("kafka: a message to publish has no Topic")
		}
	}
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return errors.New("kafka: the publisher is closed")
	}
	p.senders.Add(1)
	p.mu.Unlock()
	defer p.senders.Done()

	err := p.producer.SendMessagesContext(ctx, records)
	if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok && len(failures) > 0 {
		first := failures[0]
		if isAny(first.Err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge) {
			return fmt.Errorf("kafka: a message for topic %q is %w: %w", first.Msg.Topic, consumer.ErrTooLarge, first.Err)
		}
		return fmt.Errorf("kafka: publishing to topic %q: %w", first.Msg.Topic, first.Err)
	}
	if err != nil {
		return fmt.Errorf("kafka: publishing: %w", err)
	}
	return nil
}

// toRecord copies the message, since the producer may hold it after a cancelled Publish has returned.
func toRecord(original consumer.Message) *sarama.ProducerMessage {
	m := original.Clone()
	record := &sarama.ProducerMessage{Topic: m.Topic, Timestamp: m.Time}
	if m.Key != nil {
		record.Key = sarama.ByteEncoder(m.Key)
	}
	if m.Value != nil {
		record.Value = sarama.ByteEncoder(m.Value)
	}
	for _, h := range m.Headers {
		record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
	}
	return record
}

// Close waits for the calls of Publish that are under way, at most 5 s, and disconnects.
func (p *Publisher) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return p.close(ctx)
}

func (p *Publisher) close(ctx context.Context) error {
	p.mu.Lock()
	already := p.closed
	p.closed = true
	p.mu.Unlock()
	if already {
		return nil
	}
	defer p.cut()
	done := make(chan error, 1)
	go func() {
		p.senders.Wait()
		done <- p.producer.Close()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("kafka: closed the publisher with writes unconfirmed")
	}
}
