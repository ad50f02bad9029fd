package lifecycle_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lastcall/lastcall/lifecycle"
)

func ExampleApp() {
	app := lifecycle.New(lifecycle.Config{Logger: slog.New(slog.DiscardHandler)})
	app.Flush("audit", func(context.Context) error {
		fmt.Println("flushed")
		return nil
	})
	mail := app.NewExecutor("mail", 32)
	app.Check(lifecycle.Check{Name: "greeting", Run: func(ctx context.Context) error {
		defer app.Stop() // as SIGTERM would
		return mail.Go(ctx, func(context.Context) error {
			fmt.Println("sent")
			return nil
		})
	}})
	fmt.Println(app.Run(context.Background()))
	// Output:
	// sent
	// flushed
	// <nil>
}

func ExampleHTTP() {
	app := lifecycle.New(lifecycle.Config{ProbeAddr: ":8081"})
	app.Add(lifecycle.HTTP(&http.Server{Addr: ":8080", Handler: http.NotFoundHandler(), ReadHeaderTimeout: 10 * time.Second}))
	// After SIGTERM, /readyz fails at once. The server goes on for 5 s, and then finishes its requests.
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func ExampleWithTelemetry() {
	spans := tracetest.NewSpanRecorder() // in production, an exporter
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	app := lifecycle.New(lifecycle.Config{Logger: slog.New(slog.DiscardHandler)})
	app.Check(lifecycle.Check{Name: "once", Run: func(context.Context) error {
		app.Stop() // as SIGTERM would
		return nil
	}})
	err := app.Run(lifecycle.WithTelemetry(context.Background(), tracers, nil))
	fmt.Println(err, spans.Ended()[0].Name())
	// Output: <nil> stop
}
