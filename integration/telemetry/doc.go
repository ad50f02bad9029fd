// Package telemetry follows traces and metrics from real processes on real brokers to an OTLP receiver.
package telemetry
