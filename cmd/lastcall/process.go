package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/lastcall/lastcall/internal/safetext"
)

// untilSignal returns a context that the first signal cancels. The second ends the process, without any clean-up.
func untilSignal() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// noVerdict is the error of a check or a drill that could not be finished. Its exit status differs from a fault's.
type noVerdict struct{ error }

func (noVerdict) ExitCode() int { return 2 }

func toJSON(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	return safetext.JSON(encoded), err
}

func printJSON(out io.Writer, value any) error {
	encoded, err := toJSON(value)
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n", encoded)
	}
	return err
}
