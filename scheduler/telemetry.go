package scheduler

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/internal/telemetry"
)

// The outcomes of an attempt.
const succeeded, failed, wasCutShort = "succeeded", "failed", "cut-short"

func (r *runner) count(n int, outcomes ...string) {
	for _, outcome := range outcomes {
		telemetry.From(r.working).Add(telemetry.JobRuns, n, attribute.String("lastcall.job", r.job.Name), attribute.String("lastcall.outcome", outcome))
	}
}

// observe gives an attempt a trace of its own, and counts how it ends.
func (r *runner) observe(ctx context.Context, run Run) (_ context.Context, end func(cutShort, err error)) {
	ctx, span := telemetry.From(ctx).Start(ctx, "run "+r.job.Name, trace.WithAttributes(attribute.Int("lastcall.attempt", run.Attempt)))
	return ctx, func(cutShort, err error) {
		telemetry.End(span, telemetry.Classify(err))
		switch {
		case err == nil:
			r.count(1, succeeded)
		case cutShort != nil:
			r.count(1, wasCutShort)
		default:
			r.count(1, failed)
		}
	}
}
