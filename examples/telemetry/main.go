// Telemetry is a worker that pushes traces and metrics over OTLP, and serves the
// same metrics to Prometheus. The standard OTEL_ variables configure the push.
package main

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	tracers, meters, scrapes, err := newProviders(ctx)
	if err != nil {
		return err
	}
	orders, err := consumer.New(kafka.Broker{Addrs: strings.Split(os.Getenv("KAFKA_ADDRS"), ",")}, consumer.Config{
		Group:  "billing",
		Topics: []consumer.Topic{{Name: "orders", Handler: bill}},
	})
	if err != nil {
		return err
	}

	// It is not part of the app, so that it answers all through the stop.
	server := &http.Server{Addr: ":9464", Handler: scrapes, ReadHeaderTimeout: 10 * time.Second}
	go func() { slog.Error("metrics are not served", "error", server.ListenAndServe()) }()

	app := lifecycle.New(lifecycle.Config{})
	app.Add(orders)
	return app.Run(lifecycle.WithTelemetry(ctx, tracers, meters))
}

// bill's context has the message's span, so spans that it starts and messages that it publishes join the trace.
func bill(ctx context.Context, m *consumer.Message) error {
	slog.InfoContext(ctx, "billed", "offset", m.Offset)
	return nil
}
