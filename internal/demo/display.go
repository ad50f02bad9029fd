package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/safetext"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	// indent lines up with the text after an event's time.
	indent   = "        "
	barWidth = 32
)

// display writes whole lines with no escape codes, so that a terminal, a pipe
// and a CI log all show the same.
type display struct {
	began time.Time

	mu  sync.Mutex
	out io.Writer
}

func (d *display) printf(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprintf(d.out, format, args...)
}

func (d *display) event(format string, args ...any) {
	d.printf("%5.1fs  %s\n", time.Since(d.began).Seconds(), fmt.Sprintf(format, args...))
}

func (d *display) intro(rig *Rig) {
	broker, config := rig.broker.traits(), rig.config
	d.printf("Restarting %d worker processes, one by one, under load.\n\n", replicas)
	d.printf("broker    %s\n", broker.where)
	d.printf("topics    %s-*, %s, deleted afterwards\n", rig.plan.Name, broker.layout)
	if !config.demo() {
		d.printf("load      up to %d messages a second, copied from %d samples\n", config.Rate, len(config.Samples))
		d.printf("off       publishers, the outbox, scheduled jobs, leaders and registrars\n")
		d.printf("WARNING   your handlers run, and their side effects are real: databases, APIs, e-mail\n\n")
		return
	}
	if db := rig.database; db != nil {
		d.printf("job       every second, on one of the workers, in %s\n", db.Dialect)
	}
	if config.Kill {
		d.printf("effect    one row for each message, through the idempotency store; kills will repeat deliveries\n")
		d.printf("kills     when a worker dies, %s\n", broker.afterKill)
	}
	d.printf("load      %d messages a second over %d keys\n", config.Rate, keys)
	d.printf("handlers  %d at once per worker, 0 to 500 ms each, 1 in %d fails once\n\n", concurrency, failEvery)
}

// progress prints the counts once a second until ctx ends.
func (d *display) progress(ctx context.Context, l *load) {
	for wait.Sleep(ctx, time.Second) {
		d.event("%6d sent %6d handled", l.sent(), l.handled.Load())
	}
}

func (d *display) stop(s Stop) {
	if s.Report == nil {
		d.event("%s ended with no account of its stop", s.Worker)
		return
	}
	how := "cleanly"
	if s.Err != nil {
		how = "UNCLEANLY"
	}
	d.event("%s stopped %s in %s\n%s", s.Worker, how, milliseconds(s.Report.Duration), timeline(*s.Report))
}

func (d *display) outro(r Result) {
	d.event("load ended and workers stopped; what they wrote shows:\n")
	d.printf("%v\n", r)
}

// slowestConsumer returns a zero summary if there is none.
func slowestConsumer(r lifecycle.Report) (slowest lifecycle.Summary) {
	var longest time.Duration
	for _, c := range r.Components {
		var took time.Duration
		for _, p := range c.Phases {
			took += p.Duration
		}
		if took >= longest && slices.ContainsFunc(c.Phases, func(p lifecycle.Phase) bool { return p.Name == "commit" }) {
			slowest, longest = c, took
		}
	}
	return slowest
}

// printable makes a name that came from a worker safe for a terminal.
func printable(text string) string { return safetext.Error(errors.New(text), 300) }

// timeline draws the phases of a worker's stop, one to a line, to scale.
func timeline(r lifecycle.Report) string {
	consumer := slowestConsumer(r)
	// The consumer's phases stand in for the process's first, which contains them.
	phases := slices.Concat(consumer.Phases, r.Phases[min(1, len(r.Phases)):])
	notes := map[string]string{
		"drain":  fmt.Sprintf("%d finished", consumer.Finished),
		"settle": fmt.Sprintf("%d handed over", consumer.HandedOver),
		"commit": "accepted",
	}
	if left := len(consumer.Interrupted) + len(consumer.Abandoned); left > 0 {
		notes["drain"] += fmt.Sprintf(", %d CUT OFF", left)
	}
	if !consumer.Committed {
		notes["commit"] = "NOT ACCEPTED"
	}

	column := func(at time.Duration) int { return min(int(barWidth*at/max(r.Duration, 1)), barWidth-1) }
	var lines strings.Builder
	var at time.Duration
	for i, p := range phases {
		if i == len(consumer.Phases) { // another component may have taken longer
			at = r.Phases[0].Duration
		}
		from := column(at)
		at += p.Duration
		bar := "|"
		if width := column(at) - from; width > 0 {
			bar = strings.Repeat("█", width)
		}
		line := fmt.Sprintf("%s  %-9s %-*s %8s  %s", indent, printable(p.Name), barWidth, strings.Repeat(" ", from)+bar, milliseconds(p.Duration), notes[p.Name])
		lines.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return strings.TrimSuffix(lines.String(), "\n")
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
