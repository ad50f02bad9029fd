// Package effects holds the acceptance test of the idempotency store and the
// outbox: real processes that are killed while they apply messages from Kafka,
// on each real database, which restarts under them.
package effects
