package rocketmq

import (
	"context"
	"log/slog"

	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// The client's logger is one unguarded variable that writes to stderr, so the
// only safe time to set it is before main. A program may still set its own there.
func init() { rlog.SetLogger(clientLog{}) }

// clientLog passes the client's lines to [slog.Default]. The adapter reports
// what matters itself, so all but its errors are debug lines.
type clientLog struct{}

func (clientLog) log(level slog.Level, msg string, fields map[string]any) {
	// A rebalance that a clean stop overtakes ends in this error, seconds later.
	if msg == "get consumer list of group from broker error" {
		level = slog.LevelDebug
	}
	if !slog.Default().Enabled(context.Background(), level) {
		return
	}
	var attrs []any
	// Other fields can hold whole requests and messages.
	for _, name := range []string{rlog.LogKeyConsumerGroup, rlog.LogKeyTopic, rlog.LogKeyBroker, rlog.LogKeyUnderlayError} {
		if value, ok := fields[name]; ok {
			attrs = append(attrs, name, value)
		}
	}
	slog.Log(context.Background(), level, "rocketmq client: "+msg, attrs...)
}

func (l clientLog) Debug(msg string, fields map[string]any)   { l.log(slog.LevelDebug-1, msg, fields) }
func (l clientLog) Info(msg string, fields map[string]any)    { l.log(slog.LevelDebug, msg, fields) }
func (l clientLog) Warning(msg string, fields map[string]any) { l.log(slog.LevelDebug, msg, fields) }
func (l clientLog) Error(msg string, fields map[string]any)   { l.log(slog.LevelWarn, msg, fields) }
func (l clientLog) Fatal(msg string, fields map[string]any)   { l.log(slog.LevelError, msg, fields) }
func (clientLog) Level(string)                                {}
func (clientLog) OutputPath(string) error                     { return nil }
