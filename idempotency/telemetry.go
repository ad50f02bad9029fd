package idempotency

import (
	"context"

	"go.opentelemetry.io/otel/attribute"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/telemetry"
)

// countSkipped counts the events that are not among fresh, which is in the same order. A group may span topics.
func countSkipped(events, fresh []*event) {
	for _, e := range events {
		if len(fresh) > 0 && e == fresh[0] {
			fresh = fresh[1:]
		} else {
			countDuplicate(e.ctx, e.message)
		}
	}
}

func countDuplicate(ctx context.Context, m *consumer.Message) {
	telemetry.From(ctx).Add(telemetry.Duplicates, 1, attribute.String("messaging.destination.name", m.Topic))
}
