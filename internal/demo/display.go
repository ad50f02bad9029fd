package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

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
	broker := rig.broker.traits()
	d.printf("Restarting %d worker processes, one by one, under load.\n\n", replicas)
	d.printf("broker    %s\n", broker.where)
	d.printf("topic     %s, %s, deleted afterwards\n", rig.Topic, broker.layout)
	if db := rig.database; db != nil {
		d.printf("job       every second, on one of the workers, in %s\n", db.Dialect)
	}
	if rig.config.Kill {
		d.printf("effect    one row for each message, through the idempotency store; kills will repeat deliveries\n")
		d.printf("kills     when a worker dies, %s\n", broker.afterKill)
	}
	d.printf("load      %d messages a second over %d keys\n", perSecond, keys)
	d.printf("handlers  %d at once per worker, 0 to 500 ms each, 1 in %d fails once\n\n", concurrency, failEvery)
}

// progress prints the counts once a second until ctx ends.
func (d *display) progress(ctx context.Context, rig *Rig) {
	for sleep(ctx, time.Second) == nil {
		if record, err := rig.fleet.Record(); err == nil { // else the rig reports it
			d.event("%6d sent %6d handled", rig.load.sent(), len(record))
		}
	}
}

func (d *display) stop(s Stop) {
	if s.Report == nil || len(s.Report.Components) == 0 {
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

// timeline draws the phases of a worker's stop, one to a line, to scale.
func timeline(r lifecycle.Report) string {
	consumer := r.Components[len(r.Components)-1]
	// The consumer's phases stand in for the process's first, which contains them.
	phases := slices.Concat(consumer.Phases, r.Phases[1:])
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
		if i == len(consumer.Phases) { // the scheduler may have taken longer
			at = r.Phases[0].Duration
		}
		from := column(at)
		at += p.Duration
		bar := "|"
		if width := column(at) - from; width > 0 {
			bar = strings.Repeat("█", width)
		}
		line := fmt.Sprintf("%s  %-9s %-*s %8s  %s", indent, p.Name, barWidth, strings.Repeat(" ", from)+bar, milliseconds(p.Duration), notes[p.Name])
		lines.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return strings.TrimSuffix(lines.String(), "\n")
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
