package lifecycle

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// Report is the account of one stop.
type Report struct {
	// Trigger is what began the stop: a signal, the context, or a failure.
	Trigger  string
	Began    time.Time
	Duration time.Duration
	// Phases are the process's phases in order: components, executors, release and close.
	Phases []Phase
	// Components has an entry for each component that had started, and each [Executor].
	Components []Summary
}

// Phase is the time that one step of a stop took.
type Phase struct {
	Name     string
	Duration time.Duration
}

// Summary is one component's account of its stop.
type Summary struct {
	Name string
	// Phases are the component's own steps. A consumer's are pause, drain,
	// settle, commit and leave.
	Phases []Phase
	// Finished counts the work that was completed during the stop.
	Finished int
	// HandedOver counts the work that was waiting, and is left to the next owner.
	HandedOver int
	// Interrupted lists the work that was cancelled. Messages run again, and so do jobs unless they are AtMostOnce.
	Interrupted []Work
	// Abandoned lists the work that ignored its cancellation and may still be running.
	Abandoned []Work
	// Uncommitted lists the positions that the broker did not accept.
	Uncommitted []Work
	// WillRepeat counts, at most, the finished messages that the next owner will run
	// again, because the broker stores only an offset and a lower one is unsettled.
	WillRepeat int
	// Committed reports that all progress was recorded and accepted.
	Committed bool
}

// Work names a message, a position in a partition, a job's run, a request or a task.
type Work struct {
	Topic     string
	Partition int32
	Offset    int64
	// Job is set instead of Topic: a name, or "request", "connection" or "task". Instant is the tick, where it has one.
	Job     string
	Instant time.Time
}

func (w Work) String() string {
	switch {
	case w.Job == "":
		return fmt.Sprintf("%s/%d@%d", w.Topic, w.Partition, w.Offset)
	case w.Instant.IsZero():
		return fmt.Sprintf("%q", w.Job)
	}
	return fmt.Sprintf("%q@%s", w.Job, w.Instant.Format(time.RFC3339))
}

// ErrUnclean is matched by the error of a stop that left work interrupted,
// abandoned or uncommitted, or that had to give up on one of its steps.
var ErrUnclean = errors.New("unclean stop")

// err describes what the component left, or is nil if it left nothing.
func (s Summary) err(cause error) error {
	var left []string
	for _, kind := range []struct {
		name string
		work []Work
	}{{"interrupted", s.Interrupted}, {"abandoned", s.Abandoned}, {"not committed", s.Uncommitted}} {
		if len(kind.work) > 0 {
			left = append(left, kind.name+" "+list(kind.work))
		}
	}
	if s.WillRepeat > 0 {
		left = append(left, fmt.Sprintf("up to %d finished messages will repeat", s.WillRepeat))
	}
	switch {
	case len(left) == 0 && cause == nil:
		return nil
	case len(left) == 0:
		return fmt.Errorf("%s: %w: %w", s.Name, ErrUnclean, cause)
	case cause == nil:
		return fmt.Errorf("%s: %w: %s", s.Name, ErrUnclean, strings.Join(left, "; "))
	}
	return fmt.Errorf("%s: %w: %s: %w", s.Name, ErrUnclean, strings.Join(left, "; "), cause)
}

// list names the first few pieces of work, and counts those that are alike. The report has them all.
func list(work []Work) string {
	const most = 20
	var names []string
	for len(work) > 0 && len(names) < most {
		name, alike := work[0].String(), 1
		for alike < len(work) && work[alike] == work[0] {
			alike++
		}
		if alike > 1 {
			name += fmt.Sprintf(" ×%d", alike)
		}
		names, work = append(names, name), work[alike:]
	}
	if len(work) > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(work))
	}
	return strings.Join(names, ", ")
}

func (s Summary) log(logger *slog.Logger) {
	logger.Info("component stopped", "component", s.Name, phaseGroup(s.Phases),
		"finished", s.Finished, "handed_over", s.HandedOver,
		"interrupted", len(s.Interrupted), "abandoned", len(s.Abandoned), "will_repeat", s.WillRepeat, "committed", s.Committed)
}

func (r Report) log(logger *slog.Logger, err error) {
	if err != nil {
		logger.Error("stopped with an error", "took", r.Duration, phaseGroup(r.Phases), "error", err)
		return
	}
	logger.Info("stopped cleanly", "took", r.Duration, phaseGroup(r.Phases))
}

func phaseGroup(phases []Phase) slog.Attr {
	attrs := make([]slog.Attr, len(phases))
	for i, p := range phases {
		attrs[i] = slog.Duration(p.Name, p.Duration)
	}
	return slog.GroupAttrs("phase", attrs...)
}
