package lifecycle

import (
	"context"
	"slices"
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
	report := r.report
	root := r.span(context.Background(), "stop", report.Began, report.Duration, stopErr != nil, attribute.String("lastcall.trigger", report.Trigger))
	r.telemetry.Set(telemetry.StopDuration, report.Duration.Seconds(), phaseKey.String("total"))
	// Counted back from the end, since a start that is cut short delays the first phase.
	at := report.Began.Add(report.Duration)
	for _, phase := range slices.Backward(report.Phases) {
		at = at.Add(-phase.Duration)
		parent := r.span(root, phase.Name, at, phase.Duration, false)
		r.telemetry.Set(telemetry.StopDuration, phase.Duration.Seconds(), phaseKey.String(phase.Name))
		for i, s := range report.Components {
			if r.stoppedIn[i] == phase.Name {
				r.exportComponent(parent, s, at)
			}
		}
	}

	// A collector that is down must not keep the pod for its whole grace.
	limit, cancel := context.WithTimeout(r.times.until(exportEnd), 2*time.Second)
	defer cancel()
	if err := await(limit, guard.Go(func() error { return r.telemetry.Close(limit) })); err != nil {
		r.logger.Warn("the last telemetry was not exported", "error", err)
	}
}

// exportComponent lays a component's steps end to end from at, under a span that says what it left.
func (r *run) exportComponent(phase context.Context, s Summary, at time.Time) {
	component := componentKey.String(s.Name)
	attrs := []attribute.KeyValue{component, attribute.Int("lastcall.finished", s.Finished), attribute.Int("lastcall.handed_over", s.HandedOver)}
	for kind, work := range map[string][]Work{"interrupted": s.Interrupted, "abandoned": s.Abandoned, "uncommitted": s.Uncommitted} {
		r.telemetry.Add(telemetry.Interrupted, len(work), component, attribute.String("lastcall.kind", kind))
		attrs = append(attrs, attribute.Int("lastcall."+kind, len(work)))
	}
	var took time.Duration
	for _, step := range s.Phases {
		took += step.Duration
	}
	parent := r.span(phase, s.Name, at, took, s.err(nil) != nil, attrs...)
	for _, step := range s.Phases {
		r.span(parent, step.Name, at, step.Duration, false, component)
		r.telemetry.Set(telemetry.StopDuration, step.Duration.Seconds(), phaseKey.String(step.Name), component)
		at = at.Add(step.Duration)
	}
}

// span records one that is already over.
func (r *run) span(parent context.Context, name string, from time.Time, took time.Duration, unclean bool, attrs ...attribute.KeyValue) context.Context {
	ctx, span := r.telemetry.Start(parent, name, trace.WithTimestamp(from), trace.WithAttributes(attrs...))
	var failure string
	if unclean {
		failure = "unclean"
	}
	telemetry.End(span, failure, trace.WithTimestamp(from.Add(took)))
	return ctx
}
