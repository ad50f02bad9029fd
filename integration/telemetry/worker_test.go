package telemetry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/outbox"
)

const workerEnv = "LASTCALL_TELEMETRY_WORKER"

// settings has one of Kafka and RocketMQ. Name begins the names of topics and groups.
type settings struct {
	Name, Kafka, RocketMQ, Receiver, Database string
	ViaBroker                                 bool
}

func (s settings) connect(ctx context.Context) (consumer.Broker, consumer.PublishCloser, error) {
	if s.Kafka != "" {
		broker := kafka.Broker{Addrs: []string{s.Kafka}}
		p, err := broker.NewPublisher(ctx)
		return broker, p, err
	}
	broker := rocketmq.Broker{NameServers: []string{s.RocketMQ}}
	p, err := broker.NewPublisher(ctx)
	return broker, p, err
}

// providers export only when they are flushed, so whatever a worker's receiver has, its stop has sent.
func (s settings) providers(ctx context.Context) (*trace.TracerProvider, *metric.MeterProvider, error) {
	spans, spansErr := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(s.Receiver+"/v1/traces"))
	metrics, metricsErr := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(s.Receiver+"/v1/metrics"))
	if err := errors.Join(spansErr, metricsErr); err != nil {
		return nil, nil, err
	}
	return trace.NewTracerProvider(trace.WithBatcher(spans, trace.WithBatchTimeout(time.Hour))),
		metric.NewMeterProvider(metric.WithReader(metric.NewPeriodicReader(metrics, metric.WithInterval(time.Hour)))), nil
}

// work bills orders through the outbox, at their second attempt. A second group reads the invoices and the dead letters.
func work(ctx context.Context, encoded string) error {
	var s settings
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	tracers, meters, err := s.providers(ctx)
	if err != nil {
		return err
	}
	broker, publisher, err := s.connect(ctx)
	if err != nil {
		return err
	}
	db := sqlx.MustOpen("sqlite", s.Database+"?_pragma=journal_mode(wal)&_pragma=busy_timeout(1000)")
	store, err := idempotency.Open(ctx, db, idempotency.Config{Consumer: "billing"})
	if err != nil {
		return err
	}
	out, err := outbox.Open(ctx, db, publisher, outbox.Config{Service: "billing"})
	if err != nil {
		return err
	}

	orders := consumer.Topic{
		Name: s.Name + "-orders", DeadLetterTopic: s.Name + "-dead", Retry: consumer.Retry{Backoff: 100 * time.Millisecond},
		Handler: store.Once(idempotency.EventIDHeader("id"), func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			switch {
			case string(m.Value) == "poison":
				return ack.DeadLetter(errors.New("poison"))
			case m.Attempt == 1:
				return errors.New("not yet")
			}
			return out.Enqueue(ctx, tx, consumer.Message{Topic: s.Name + "-invoices", Value: m.Value})
		}),
	}
	if s.ViaBroker {
		orders.Ordering, orders.Retry.Durable = consumer.OrderNone, s.Kafka != ""
	}
	billing, err := consumer.New(broker, consumer.Config{Group: s.Name + "-billing", Topics: []consumer.Topic{orders}})
	if err != nil {
		return err
	}
	// The stop finds these running, and has to wait for them.
	untilStop := func(ctx context.Context, m *consumer.Message) error {
		_, err := fmt.Println(m.Topic)
		<-lifecycle.Draining(ctx)
		time.Sleep(drainTime)
		return err
	}
	mailing, err := consumer.New(broker, consumer.Config{Group: s.Name + "-mailing", Topics: []consumer.Topic{
		{Name: s.Name + "-invoices", Handler: untilStop},
		{Name: s.Name + "-dead", Handler: untilStop},
	}})
	if err != nil {
		return err
	}

	app := lifecycle.New(lifecycle.Config{})
	app.Resource("db", db)
	app.Resource("store", store)
	app.Resource("publisher", publisher)
	app.Add(billing, mailing, out)
	return app.Run(lifecycle.WithTelemetry(ctx, tracers, meters))
}

const drainTime = 200 * time.Millisecond
