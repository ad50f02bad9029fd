package kafka

import (
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
)

// deadLetters writes to the dead-letter topics.
type deadLetters struct {
	topics    map[string]string // by source topic
	publisher *Publisher
	cluster   *cluster
	soloTurn  chan struct{}
}

func (d *deadLetters) write(ctx context.Context, m consumer.Message) error {
	m.Topic = d.topics[m.Topic]
	err := d.publisher.Publish(ctx, m)
	if errors.Is(err, consumer.ErrTooLarge) {
		return d.writeSolo(ctx, m)
	}
	return err
}

// writeSolo gives a refused record its best chance: alone in its batch,
// compressed as it may have been in its source, and with only the broker's limit.
func (d *deadLetters) writeSolo(ctx context.Context, m consumer.Message) error {
	select {
	case d.soloTurn <- struct{}{}:
		defer func() { <-d.soloTurn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	config := *d.cluster.config
	config.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) - 1<<20
	config.Producer.Compression, config.Producer.CompressionLevel = sarama.CompressionZSTD, sarama.CompressionLevelDefault
	solo, err := newPublisher(ctx, d.cluster.seeds, &config)
	if err != nil {
		return err
	}
	defer solo.close(ctx) //nolint:errcheck // Publish has the verdict.
	return solo.Publish(ctx, m)
}

// close does not report unconfirmed writes, since the drain already has.
func (d *deadLetters) close(ctx context.Context) { _ = d.publisher.close(ctx) }
