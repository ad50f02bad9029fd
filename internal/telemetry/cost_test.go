package telemetry_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/telemetry"
)

func TestNoProviderAllocatesNothing(t *testing.T) {
	ctx, m := context.Background(), consumer.Message{Topic: "orders"}
	for name, call := range map[string]func(){
		"Add":    func() { telemetry.From(ctx).Add(telemetry.Duplicates, 1, attribute.String("topic", m.Topic)) },
		"Start":  func() { _, span := telemetry.From(ctx).Start(ctx, "span"); telemetry.End(span, "") },
		"Traced": func() { m = m.Traced(ctx) },
	} {
		if n := testing.AllocsPerRun(100, call); n > 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}
