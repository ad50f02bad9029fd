// Package operator is the logic of "lastcall lag" and "lastcall dlq", over what each adapter's Admin gives.
package operator

import (
	"context"
	"errors"

	"github.com/lastcall/lastcall/consumer"
)

// Broker is a broker that the commands can work on.
type Broker interface {
	Admin(ctx context.Context) (Admin, error)
}

// Admin is a connection that joins no group and commits nothing. One goroutine uses it.
type Admin interface {
	// Positions covers every partition of the topics in which the group has an offset.
	Positions(ctx context.Context, group string) ([]Position, error)
	// Partitions returns a topic's partitions as they are now, or [ErrNoTopic].
	Partitions(ctx context.Context, topic string) ([]Partition, error)
	// Read returns some messages, which the caller may keep, and a next offset that is above the given one.
	Read(ctx context.Context, p Partition, offset int64) (_ []consumer.Message, next int64, _ error)
	// DeadLetterTopic returns the default one, or "" if that depends on a field that is empty.
	DeadLetterTopic(of Target) string

	// Replayed calls found with the HeaderReplayOf of what Redeliver and Note have stored.
	// Unless readOnly, it may write in order to wait for copies that are still on their way.
	Replayed(ctx context.Context, to Target, readOnly bool, found func(id []byte)) error
	// Redeliver gives copies to the target's group alone, each key's in order.
	Redeliver(ctx context.Context, to Target, copies []consumer.Message) error
	// Note stores records that no handler gets.
	Note(ctx context.Context, to Target, notes []consumer.Message) error
	consumer.Publisher

	Close()
}

// ErrNoTopic is the error for a topic that the cluster does not know.
var ErrNoTopic = errors.New("it does not exist")

// Target is a group as a consumer of one topic.
type Target struct {
	Topic string `json:"topic"`
	Group string `json:"group"`
}

// Partition is the range of offsets that a partition holds.
type Partition struct {
	Topic string `json:"topic"`
	// Name is a number on Kafka, and broker:queue on RocketMQ.
	Name   string `json:"partition"`
	Oldest int64  `json:"oldest"`
	End    int64  `json:"end"`
}

// Scan visits the messages of p's range in order.
func Scan(ctx context.Context, admin Admin, p Partition, visit func(*consumer.Message) error) error {
	for offset := p.Oldest; offset < p.End; {
		messages, next, err := admin.Read(ctx, p, offset)
		if err != nil {
			return err
		}
		for i := 0; i < len(messages) && messages[i].Offset < p.End; i++ {
			if err := visit(&messages[i]); err != nil {
				return err
			}
		}
		offset = next
	}
	return nil
}

// ScanHeader calls found with each value of one header in a topic. A missing topic has none.
func ScanHeader(ctx context.Context, admin Admin, topic, header string, found func([]byte)) error {
	partitions, err := admin.Partitions(ctx, topic)
	if errors.Is(err, ErrNoTopic) {
		return nil
	}
	for i := 0; err == nil && i < len(partitions); i++ {
		err = Scan(ctx, admin, partitions[i], func(m *consumer.Message) error {
			if value := m.Header(header); value != nil {
				found(value)
			}
			return nil
		})
	}
	return err
}
