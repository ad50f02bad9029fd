package telemetry_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestStopIsATrace(t *testing.T) {
	inWorld(t, func(w *world) {
		w.consume(consumer.Topic{Handler: func(ctx context.Context, _ *consumer.Message) error { <-ctx.Done(); return ctx.Err() }})
		w.send("orders", "a")
		w.start()
		w.expect("lastcall.stop.elapsed", values{"": 0})
		go w.stop() //nolint:errcheck // The second call gets the result.
		time.Sleep(3 * time.Second)
		w.expect("lastcall.stop.elapsed", values{"": 3})
		time.Sleep(time.Minute)
		if err := w.stop(); !errors.Is(err, lifecycle.ErrUnclean) {
			w.Fatal(err)
		}

		const component = `consumer "billing"`
		root, report := w.named("stop", 1)[0], w.app.Report()
		for parent, want := range map[string][]string{
			"stop":       {"close", "components", "executors", "release"},
			"components": {component},
			component:    {"commit", "drain", "leave", "pause", "settle"},
		} {
			var got []string
			for _, s := range w.spans.Ended() {
				if s.Parent().SpanID() == w.named(parent, 1)[0].SpanContext().SpanID() {
					got = append(got, s.Name())
					if s.StartTime().Before(root.StartTime()) || s.EndTime().After(root.EndTime()) {
						w.Errorf("%s is outside the stop", s.Name())
					}
				}
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				w.Errorf("under %s: %q, want %q", parent, got, want)
			}
		}
		if s := w.named(component, 1)[0]; root.Status().Code != codes.Error || s.Status().Code != codes.Error || attr(s, "lastcall.interrupted") != "1" {
			w.Errorf("the stop looks clean: %v", s.Attributes())
		}

		const of = "component=" + component
		w.expect("lastcall.stop.interrupted", values{of + ",kind=interrupted": 1, of + ",kind=abandoned": 0, of + ",kind=uncommitted": 0})
		durations, drain := w.series("lastcall.stop.duration"), w.named("drain", 1)[0]
		if took := drain.EndTime().Sub(drain.StartTime()); took < 10*time.Second || durations[of+",phase=drain"] != took.Seconds() ||
			durations["phase=total"] != report.Duration.Seconds() || w.series("lastcall.stop.budget")[""] < report.Duration.Seconds() {
			w.Errorf("the drain's span took %v, and the metrics say %v", took, durations)
		}
		w.expect("lastcall.consumer.in_flight", values{}) // a stopped consumer is no longer observed
	})
}

// hung is an exporter whose collector never answers.
type hung struct {
	trace.SpanProcessor
	freed chan struct{}
}

func (h hung) ForceFlush(context.Context) error { <-h.freed; return nil }

func TestHungCollectorCostsTheStopTwoSeconds(t *testing.T) {
	inWorld(t, func(w *world) {
		collector := hung{w.spans, make(chan struct{})}
		defer close(collector.freed)
		w.tracers = trace.NewTracerProvider(trace.WithSpanProcessor(collector))
		w.start()
		began := time.Now()
		if err := w.stop(); err != nil || time.Since(began) != 2*time.Second {
			w.Errorf("the stop took %v, and gave %v", time.Since(began), err)
		}
	})
}

type slowRegistrar struct{}

func (slowRegistrar) Name() string                     { return "registry" }
func (slowRegistrar) Register(context.Context) error   { time.Sleep(time.Second); return nil }
func (slowRegistrar) Deregister(context.Context) error { return nil }
func (slowRegistrar) Staleness() time.Duration         { return 0 }

func TestStartAndChecks(t *testing.T) {
	inWorld(t, func(w *world) {
		recovery := time.Now().Add(10 * time.Second)
		w.app.Register(slowRegistrar{})
		w.app.Check(
			lifecycle.Check{Name: "prices", Run: func(context.Context) error { time.Sleep(2 * time.Second); return nil }},
			lifecycle.Check{Name: "cache", Stage: lifecycle.StageCache, Need: lifecycle.Degradable, Run: func(context.Context) error {
				if time.Now().Before(recovery) {
					return errSecret
				}
				return nil
			}})
		w.start()
		time.Sleep(5 * time.Second)
		w.expect("lastcall.start.duration", values{"milestone=ready": 2, "milestone=registered": 3})
		w.expect("lastcall.check.failing", values{"check=prices": 0, "check=cache": 1})
		time.Sleep(time.Minute)
		w.expect("lastcall.check.failing", values{"check=prices": 0, "check=cache": 0})
	})
}

// It listens on a socket, so it runs on the real clock. It also has only one of the providers.
func TestTimeToFirstRequest(t *testing.T) {
	reader := metric.NewManualReader()
	server := lifecycle.HTTP(&http.Server{Addr: "127.0.0.1:0", Handler: http.NotFoundHandler()})
	app := lifecycle.New(lifecycle.Config{Withdraw: -1, Logger: quiet})
	app.Add(server)
	app.Register(caller{get: func() {
		defer app.Stop()
		if response, err := http.Get("http://" + server.Addr().String()); err != nil {
			t.Error(err)
		} else {
			_ = response.Body.Close()
		}
	}})
	if err := app.Run(lifecycle.WithTelemetry(t.Context(), nil, metric.NewMeterProvider(metric.WithReader(reader)))); err != nil {
		t.Fatal(err)
	}
	if got := collect(reader, "lastcall.start.duration"); got["milestone=first_request"] <= got["milestone=ready"] {
		t.Errorf("milestones: %v", got)
	}
}

// caller sends a request as soon as the instance registers.
type caller struct {
	slowRegistrar
	get func()
}

func (c caller) Register(context.Context) error { c.get(); return nil }
