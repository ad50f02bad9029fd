// Package fleet holds the acceptance tests that restart real worker processes
// under load, on real Kafka and RocketMQ.
package fleet
