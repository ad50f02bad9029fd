package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/lifecycle"
)

// noticePrefix tells a notice from the log lines around it.
const noticePrefix = "fleet-notice "

// notice is a line from a worker to its parent.
type notice struct {
	Ready  bool
	Report *lifecycle.Report
}

// Serve is the body of a worker. It runs app, tells the parent once ready
// returns true, and sends it the stop report. The caller must exit with a
// non-zero status after an error.
//
// ready is polled. It must stay false until one of app's components has started,
// since until then a signal would kill the worker.
//
// If the parent dies, Serve ends the process at once: nobody is left to read a
// report, and an embedded broker has died with the parent.
func Serve(app *lifecycle.App, ready func() bool) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go drill.WatchLifeline(stop)
	go announce(ctx, ready)
	err := app.Run(ctx)
	return errors.Join(err, send(notice{Report: new(app.Report())}))
}

func announce(ctx context.Context, ready func() bool) {
	for !ready() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * time.Millisecond):
		}
	}
	_ = send(notice{Ready: true}) // fails only if the parent is gone
}

func send(n notice) error {
	line, err := json.Marshal(n)
	if err == nil {
		_, err = fmt.Fprintf(os.Stderr, "%s%s\n", noticePrefix, line)
	}
	return err
}
