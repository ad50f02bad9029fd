package main

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/outbox"
	"github.com/lastcall/lastcall/scheduler"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A rule on a misspelt metric or label is valid, and never fires.
func TestRulesUseWhatTheExporterEmits(t *testing.T) {
	scraped, pushed := runWorker(t)
	if !strings.Contains(pushed["/v1/traces"], "drain") || !strings.Contains(pushed["/v1/metrics"], "lastcall.stop.interrupted") {
		t.Error("the stop's trace and metrics were not both pushed")
	}

	rules := strings.Split(string(must(os.ReadFile("alerts.yaml"))), "- alert: ")[1:]
	if len(rules) == 0 {
		t.Fatal("no rules")
	}
	selector := regexp.MustCompile(`(?:^|[ (])(lastcall_\w+)(?:\{(.*?)\})?`)
	grouping := regexp.MustCompile(`by \((.*?)\)`)
	for _, rule := range rules {
		expression, _, _ := strings.Cut(rule, "labels:")
		var labels []string
		for _, by := range grouping.FindAllStringSubmatch(expression, -1) {
			for label := range strings.SplitSeq(by[1], ", ") {
				if label != "job" && label != "instance" { // which Prometheus adds
					labels = append(labels, label+"=")
				}
			}
		}
		selectors := selector.FindAllStringSubmatch(grouping.ReplaceAllString(expression, ""), -1)
		if len(selectors) == 0 {
			t.Errorf("no metric in %s", expression)
		}
		for _, s := range selectors {
			series := strings.Join(regexp.MustCompile(`(?m)^`+s[1]+`\{.*`).FindAllString(scraped, -1), "\n")
			for _, want := range append(labels, s[1], s[2]) {
				if !strings.Contains(series, want) {
					t.Errorf("%s has no series with %s", s[1], want)
				}
			}
		}
	}
}

// runWorker runs a worker with one of each component. It returns scrapes from before and after the stop, and the pushes by path.
func runWorker(t *testing.T) (scraped string, pushed map[string]string) {
	var mu sync.Mutex
	pushed = map[string]string{}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		pushed[r.URL.Path] += string(must(io.ReadAll(r.Body)))
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL+"/v1/traces")
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", collector.URL+"/v1/metrics")
	ctx := t.Context()
	tracers, meters, scrapes, err := newProviders(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = tracers.Shutdown(ctx), meters.Shutdown(ctx) }()
	scrape := func() {
		response := httptest.NewRecorder()
		scrapes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		scraped += response.Body.String()
	}

	slog.SetDefault(slog.New(slog.DiscardHandler))
	broker := consumertest.NewBroker()
	broker.CreateTopic("orders", 1)
	db := sqlx.MustOpen("sqlite", ":memory:")
	db.SetMaxOpenConns(1)
	app := lifecycle.New(lifecycle.Config{})
	app.Resource("db", db)
	app.Check(lifecycle.Database("db", db))
	app.Add(
		must(outbox.Open(ctx, db, broker, outbox.Config{Service: "billing"})),
		must(scheduler.New(new(locktest.Store), scheduler.Config{Service: "billing", Jobs: []scheduler.Job{
			{Name: "report", Schedule: "@hourly", Run: func(context.Context, scheduler.Run) error { return nil }},
		}})),
		must(consumer.New(broker, consumer.Config{Group: "billing", Topics: []consumer.Topic{{
			Name: "orders",
			Handler: func(context.Context, *consumer.Message) error {
				scrape()
				app.Stop()
				return nil
			},
		}}})))
	if err := broker.Publish(ctx, consumer.Message{Topic: "orders"}); err != nil {
		t.Fatal(err)
	}
	if err := app.Run(lifecycle.WithTelemetry(ctx, tracers, meters)); err != nil {
		t.Fatal(err)
	}
	scrape()
	return scraped, pushed
}
