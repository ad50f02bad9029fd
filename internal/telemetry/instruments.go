package telemetry

// Instrument describes a metric. docs/telemetry.md lists them with their attributes.
type Instrument struct {
	name, unit, about string
	rises             bool
}

func counter(name, unit, about string) Instrument { return Instrument{name, unit, about, true} }
func measure(name, unit, about string) Instrument { return Instrument{name, unit, about, false} }

// The standard messaging metrics.
var (
	Consumed          = counter("messaging.client.consumed.messages", "{message}", "Messages that were fetched for a handler.")
	Sent              = counter("messaging.client.sent.messages", "{message}", "Retry copies and dead letters whose sending was attempted.")
	ProcessDuration   = measure("messaging.process.duration", "s", "Time in each call of a handler.")
	OperationDuration = measure("messaging.client.operation.duration", "s", "Time in each commit, and in sending each retry copy or dead letter.")
)

// The library's own.
var (
	InFlight       = measure("lastcall.consumer.in_flight", "{message}", "Messages whose handlers are running.")
	Lag            = measure("lastcall.consumer.lag", "{message}", "Offsets from the lowest unsettled one to the partition's end.")
	Stalled        = measure("lastcall.consumer.stalled", "{partition}", "Partitions that have a backlog but make no progress.")
	BreakerOpen    = measure("lastcall.consumer.breaker.open", "{topic}", "1 while the topic waits out an outage.")
	Paused         = measure("lastcall.consumer.paused", "{topic}", "1 while the topic is paused.")
	Outcomes       = counter("lastcall.consumer.outcomes", "{message}", "Attempts, by how they ended.")
	CommitFailures = counter("lastcall.consumer.commit.failures", "{commit}", "Commits that the broker refused, in whole or in part, or did not answer.")
	Duplicates     = counter("lastcall.idempotency.duplicates", "{message}", "Copies of an event that were acked without running the handler.")
	OutboxAge      = measure("lastcall.outbox.age", "s", "Age of the oldest message that is not published.")
	LeasesLost     = counter("lastcall.lock.leases.lost", "{lease}", "Leases that ended without being released.")
	JobRuns        = counter("lastcall.job.runs", "{run}", "Attempts of scheduled jobs, by how they ended.")
	StartDuration  = measure("lastcall.start.duration", "s", "Time from the call of Run to a milestone.")
	CheckFailing   = measure("lastcall.check.failing", "{check}", "1 while the check fails.")
	Stopping       = measure("lastcall.stop.elapsed", "s", "Time since the stop began, or 0.")
	StopDuration   = measure("lastcall.stop.duration", "s", "Time that a phase of the stop took.")
	StopBudget     = measure("lastcall.stop.budget", "s", "Time that a stop may take.")
	Interrupted    = counter("lastcall.stop.interrupted", "{work}", "Work that the stop interrupted, abandoned or could not commit.")
)
