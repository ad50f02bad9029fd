package consumer

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/internal/telemetry"
)

// observer reports on a consumer. Counts are kept under the pools' locks and read
// at each collection, so a message costs only its span and its duration.
type observer struct {
	*telemetry.T
	system                string
	common                []attribute.KeyValue
	processes, operations metric.Float64Histogram // or nil
}

// counts are a pool's totals.
type counts struct {
	consumed int64
	outcomes [ack.DeadLettered + 1]int64
}

const (
	groupKey     = attribute.Key("messaging.consumer.group.name")
	topicKey     = attribute.Key("messaging.destination.name")
	partitionKey = attribute.Key("messaging.destination.partition.id")
	operationKey = attribute.Key("messaging.operation.name")
	kindKey      = attribute.Key("messaging.operation.type")
)

func (c *Consumer) observe(t *telemetry.T) {
	system := c.session.System()
	c.observer = observer{
		T: t, system: system,
		common:    []attribute.KeyValue{attribute.String("messaging.system.name", system), groupKey.String(c.config.Group)},
		processes: t.Histogram(telemetry.ProcessDuration), operations: t.Histogram(telemetry.OperationDuration),
	}
	for _, p := range c.pools {
		p.processed = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(c.observer.with(topicKey.String(p.Name), operationKey.String("process"))...))}
	}
	t.Add(telemetry.CommitFailures, 0, c.observer.common...)
	t.Observe(c.report, telemetry.Consumed, telemetry.Outcomes, telemetry.InFlight, telemetry.Lag, telemetry.Stalled, telemetry.BreakerOpen, telemetry.Paused)
}

func (o *observer) with(more ...attribute.KeyValue) []attribute.KeyValue {
	return slices.Concat(o.common, more)
}

func (c *Consumer) report(report telemetry.Report) {
	for _, p := range c.pools {
		p.mu.Lock()
		totals, open, paused := p.counts, p.breaker.open(), p.paused
		var running, stalled int64
		var partitions []PartitionStatus
		for claim := range p.owned {
			running, stalled = running+int64(claim.running), stalled+telemetry.Flag(claim.progress.stalled)
			partitions = append(partitions, PartitionStatus{Topic: claim.assignment.Topic, Partition: claim.assignment.Partition, Lag: claim.lag()})
		}
		p.mu.Unlock()

		o, topic := &c.observer, topicKey.String(p.Name)
		report(telemetry.Consumed, totals.consumed, o.with(topic, operationKey.String("process"))...)
		for outcome, n := range totals.outcomes {
			report(telemetry.Outcomes, n, o.with(topic, attribute.String("lastcall.outcome", ack.Outcome(outcome).String()))...)
		}
		report(telemetry.InFlight, running, o.with(topic)...)
		report(telemetry.Stalled, stalled, o.with(topic)...)
		report(telemetry.BreakerOpen, telemetry.Flag(open), o.with(topic)...)
		report(telemetry.Paused, telemetry.Flag(paused), o.with(topic)...)
		for _, s := range partitions {
			report(telemetry.Lag, s.Lag, o.with(topicKey.String(s.Topic), partitionKey.String(strconv.Itoa(int(s.Partition))))...)
		}
	}
}

// process runs an attempt inside its span, and times it.
func (o *observer) process(p *pool, w *worker) error {
	ctx, span := o.startProcess(p, w)
	began, failure := time.Now(), "panic"
	defer func() {
		telemetry.End(span, failure)
		switch {
		case o.processes == nil:
		case failure == "":
			o.processes.Record(ctx, time.Since(began).Seconds(), p.processed...)
		default:
			o.processes.Record(ctx, time.Since(began).Seconds(), p.processed[0], metric.WithAttributes(telemetry.ErrorType(failure)))
		}
	}()
	err := p.call(ctx, w.jobs)
	failure = attemptFailure(ctx, p, err, len(w.jobs))
	return err
}

// attemptFailure is the error type of an attempt that returned err, or "" if all its messages succeeded.
func attemptFailure(ctx context.Context, p *pool, err error, messages int) string {
	if err == nil {
		return ""
	}
	results, _ := p.spread(err, messages)
	switch first, cause := slices.IndexFunc(results, func(err error) bool { return err != nil }), context.Cause(ctx); {
	case first < 0:
		return ""
	case cause == nil:
		return telemetry.Classify(results[first])
	case errors.Is(cause, ErrTimeout):
		return "timeout"
	}
	return "interrupted"
}

// startProcess makes one message's span a child of its sender's. A batch's span begins a trace, and links to the senders.
func (o *observer) startProcess(p *pool, w *worker) (context.Context, trace.Span) {
	if !o.Tracing() {
		return o.Start(w.ctx, "")
	}
	parent, first := w.ctx, w.jobs[0]
	if !p.batched() {
		parent = first.message.inTrace(parent)
	}
	ctx, span := o.Start(parent, p.spanName, consumerKind...)
	if !span.IsRecording() {
		return ctx, span
	}
	span.SetAttributes(o.describe(&first.message, "process", "process")...)
	if p.batched() {
		span.SetAttributes(attribute.Int("messaging.batch.message_count", len(w.jobs)))
	} else {
		span.SetAttributes(attribute.Int("lastcall.attempt", first.attempts+1))
	}
	for _, j := range w.jobs {
		if sender := trace.SpanContextFromContext(j.message.inTrace(context.Background())); sender.IsValid() {
			span.AddLink(trace.Link{SpanContext: sender})
		}
	}
	return ctx, span
}

var consumerKind = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer)}

// describe leaves the key out, which often names a person.
func (o *observer) describe(m *Message, operation, kind string) []attribute.KeyValue {
	offset := "lastcall.offset"
	if o.system == "kafka" {
		offset = "kafka.offset"
	}
	return o.with(operationKey.String(operation), kindKey.String(kind), topicKey.String(m.Topic),
		partitionKey.String(strconv.Itoa(int(m.Partition))), attribute.Int64(offset, m.Offset))
}

// settle wraps the sending of m's dead letter or retry copy, in m's trace.
func (o *observer) settle(ctx context.Context, operation string, m *Message, send func(context.Context) error) error {
	if o.T == nil {
		return send(ctx)
	}
	if o.Tracing() {
		ctx = m.inTrace(ctx)
	}
	ctx, span := o.Start(ctx, operation+" "+m.Topic, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(o.describe(m, operation, "settle")...))
	began := time.Now()
	err := send(ctx)
	attrs := o.ended(span, began, err, operationKey.String(operation), topicKey.String(m.Topic))
	// The conventions give a sender no group.
	o.Add(telemetry.Sent, 1, slices.DeleteFunc(attrs, func(a attribute.KeyValue) bool { return a.Key == groupKey })...)
	return err
}

// commit wraps one request to store positions.
func (o *observer) commit(ctx context.Context, send func() error) error {
	if o.T == nil {
		return send()
	}
	operation := operationKey.String("commit")
	_, span := o.Start(ctx, "commit", trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(o.with(operation, kindKey.String("settle"))...))
	began := time.Now()
	err := send()
	if o.ended(span, began, err, operation); err != nil {
		o.Add(telemetry.CommitFailures, 1, o.common...)
	}
	return err
}

// ended closes an operation, and returns its attributes.
func (o *observer) ended(span trace.Span, began time.Time, err error, attrs ...attribute.KeyValue) []attribute.KeyValue {
	failure := telemetry.Classify(err)
	telemetry.End(span, failure)
	if attrs = o.with(append(attrs, kindKey.String("settle"))...); err != nil {
		attrs = append(attrs, telemetry.ErrorType(failure))
	}
	if o.operations != nil {
		o.operations.Record(context.Background(), time.Since(began).Seconds(), metric.WithAttributes(attrs...))
	}
	return attrs
}
