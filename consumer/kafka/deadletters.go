package kafka

import (
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
)

// deadLetters writes to the dead-letter and retry topics.
type deadLetters struct {
	topics map[string]string // by source topic
	plain  *publisher
	// squeezed gives a record that was refused for its size its best chance:
	// compressed, as it may have been in its source, and with only the broker's limit.
	squeezed *publisher
}

func newDeadLetters(ctx context.Context, c *cluster, topics map[string]string) (*deadLetters, error) {
	squeezing := *c.config
	squeezing.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) - 2*requestBytes
	squeezing.Producer.Compression, squeezing.Producer.CompressionLevel = sarama.CompressionZSTD, sarama.CompressionLevelDefault
	d := &deadLetters{topics: topics, plain: newPublisher(c.config, c.seeds), squeezed: newPublisher(&squeezing, c.seeds)}
	if err := d.plain.register(ctx); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *deadLetters) write(ctx context.Context, m consumer.Message) error {
	m.Topic = d.topics[m.Topic]
	return d.publish(ctx, m)
}

func (d *deadLetters) publish(ctx context.Context, m consumer.Message) error {
	err := d.plain.Publish(ctx, m)
	if errors.Is(err, consumer.ErrTooLarge) {
		return d.squeezed.Publish(ctx, m)
	}
	return err
}

// close does not wait for unconfirmed writes: the drain has given up on them.
func (d *deadLetters) close() {
	d.plain.abort()
	d.squeezed.abort()
}
