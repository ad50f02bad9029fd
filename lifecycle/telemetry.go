package lifecycle

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/telemetry"
)

// WithTelemetry returns a context that turns OpenTelemetry on for all that runs
// under it: give it to [App.Run], or to a component's own Run. Either provider
// may be nil. Run flushes them before it returns, and leaves them open.
func WithTelemetry(ctx context.Context, tracers trace.TracerProvider, meters metric.MeterProvider) context.Context {
	return telemetry.New(tracers, meters).Into(ctx)
}

const (
	phaseKey     = attribute.Key("lastcall.phase")
	componentKey = attribute.Key("lastcall.component")
)

func (r *run) observe() {
	r.telemetry.Set(telemetry.StopBudget, r.total.Seconds())
	r.telemetry.Observe(func(report telemetry.Report) {
		for _, c := range r.app.checks {
			report(telemetry.CheckFailing, telemetry.Flag(c.err() != nil), attribute.String("lastcall.check", c.Name))
		}
		var elapsed time.Duration
		if r.running.Err() != nil {
			elapsed = time.Since(r.report.Began)
		}
		report(telemetry.Stopping, int64(elapsed.Seconds()))
	}, telemetry.CheckFailing, telemetry.Stopping)
}

func (r *run) reach(milestone string) {
	r.telemetry.Set(telemetry.StartDuration, time.Since(r.began).Seconds(), attribute.String("lastcall.milestone", milestone))
}

// export turns the report into a trace and metrics, and sends them with all that is still buffered.
func (r *run) export(stopErr error) {
	if r.telemetry == nil {
		return
	}
	t, report := r.telemetry, r.report
	span := func(parent context.Context, name string, from time.Time, took time.Duration, failed bool, attrs ...attribute.KeyValue) context.Context {
		ctx, s := t.Start(parent, name, trace.WithTimestamp(from), trace.WithAttributes(attrs...))
		telemetry.End(s, map[bool]string{true: "unclean"}[failed], trace.WithTimestamp(from.Add(took)))
		return ctx
	}
	root := span(context.Background(), "stop", report.Began, report.Duration, stopErr != nil, attribute.String("lastcall.trigger", report.Trigger))
	t.Set(telemetry.StopDuration, report.Duration.Seconds(), phaseKey.String("total"))
	at := report.Began
	for _, phase := range report.Phases {
		parent := span(root, phase.Name, at, phase.Duration, false)
		t.Set(telemetry.StopDuration, phase.Duration.Seconds(), phaseKey.String(phase.Name))
		for i, s := range report.Components {
			if r.stoppedIn[i] != phase.Name {
				continue
			}
			component, stepAt := componentKey.String(s.Name), at
			for _, step := range s.Phases {
				span(parent, step.Name, stepAt, step.Duration, false, component)
				t.Set(telemetry.StopDuration, step.Duration.Seconds(), phaseKey.String(step.Name), component)
				stepAt = stepAt.Add(step.Duration)
			}
			for kind, work := range map[string][]Work{"interrupted": s.Interrupted, "abandoned": s.Abandoned, "uncommitted": s.Uncommitted} {
				t.Add(telemetry.Interrupted, len(work), component, attribute.String("lastcall.kind", kind))
			}
		}
		at = at.Add(phase.Duration)
	}

	// A collector that is down must not keep the pod for its whole grace.
	limit, cancel := context.WithTimeout(r.times.until(exportEnd), 2*time.Second)
	defer cancel()
	if err := await(limit, guard.Go(func() error { return t.Close(limit) })); err != nil {
		r.logger.Warn("the last telemetry was not exported", "error", err)
	}
}
