package kafka

import (
	"context"
	"fmt"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
)

// Copies and notes go to the group's replay topic. It keeps them for ever, as the dead-letter topic does its letters.

func (a *admin) Replayed(ctx context.Context, to operator.Target, _ bool, found func([]byte)) error {
	return operator.ScanHeader(ctx, a, retryTopic(to.Topic, replayKind, to.Group), consumer.HeaderReplayOf, found)
}

func (a *admin) Redeliver(ctx context.Context, to operator.Target, copies []consumer.Message) error {
	name := retryTopic(to.Topic, replayKind, to.Group)
	if !a.ensured[name] {
		if err := a.ensureTopic(ctx, name, to.Topic, forEver); err != nil {
			return fmt.Errorf("replay topic %q: %w", name, err)
		}
		a.ensured[name] = true
	}
	for i := range copies {
		copies[i].Topic = name
	}
	return a.Publish(ctx, copies...)
}

func (a *admin) Note(ctx context.Context, to operator.Target, notes []consumer.Message) error {
	return a.Redeliver(ctx, to, notes)
}

func (a *admin) Publish(ctx context.Context, messages ...consumer.Message) (err error) {
	if a.writer == nil {
		if a.writer, err = newDeadLetters(ctx, a.cluster, nil); err != nil {
			return err
		}
	}
	if len(messages) == 1 { // only then does a refusal mean that nothing was written, so that it can be tried compressed
		return a.writer.publish(ctx, messages[0])
	}
	return a.writer.plain.Publish(ctx, messages...)
}
