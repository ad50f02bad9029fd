package main

import (
	"context"
	"log/slog"
	"os"
	"time"
)

// warningsOnly keeps starts and stops out of the progress lines.
var warningsOnly = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

func schedulerCases() []benchCase {
	return []benchCase{skewCase(), idleCase()}
}

// sleep returns early, with the cause, if ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
