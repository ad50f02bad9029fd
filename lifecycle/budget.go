package lifecycle

import (
	"context"
	"sync"
	"time"
)

// Budget gives a component the deadlines of one stop. They end in the order of
// the fields, and time that one step does not use passes to the next. Wait on
// Done rather than reading Deadline: a second signal brings them all forward.
type Budget struct {
	// Work ends when running work must be interrupted.
	Work context.Context
	// Settle ends when interrupted work, and unconfirmed writes, must be abandoned.
	Settle context.Context
	// Commit ends when the component must give up recording its progress.
	Commit context.Context
	// Leave ends when the component must have let go of everything.
	Leave context.Context
}

// NewBudget cuts a stop that must end within total into its steps. Call release
// when the stop is over. An [App] does this for its components, so only
// a component that drains by itself, or its test, calls it.
func NewBudget(total time.Duration) (b Budget, release func()) {
	t := newTimetable(total)
	return t.budget(), t.release
}

// The last quarter of a stop, at most maxReserve, is kept from running work.
// The other constants are where each step ends, as fractions of that reserve.
const (
	maxReserve = 5 * time.Second

	settleEnd     = 0.15
	commitEnd     = 0.5
	leaveEnd      = 0.6
	componentsEnd = 0.62
	executorsEnd  = 0.7
	flushHooksEnd = 0.75
	flushEnd      = 0.78
	releaseEnd    = 0.85
	closeEnd      = 0.9
	exportEnd     = 0.96 // the rest is for the process to exit
)

// timetable hands out the deadlines of one stop.
type timetable struct {
	reserve time.Duration

	mu      sync.Mutex
	workEnd time.Time
	steps   []step
}

type step struct {
	after  time.Duration // counted from workEnd
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func reserveOf(total time.Duration) time.Duration { return min(total/4, maxReserve) }

func newTimetable(total time.Duration) *timetable {
	reserve := reserveOf(total)
	return &timetable{reserve: reserve, workEnd: time.Now().Add(total - reserve)}
}

func (t *timetable) budget() Budget {
	return Budget{Work: t.until(0), Settle: t.until(settleEnd), Commit: t.until(commitEnd), Leave: t.until(leaveEnd)}
}

func (t *timetable) flusherBudget() Budget {
	flush, leave := t.until(flushEnd), t.until((flushEnd+releaseEnd)/2)
	return Budget{Work: flush, Settle: flush, Commit: leave, Leave: leave}
}

// until returns a context that ends at the given fraction of the reserve.
func (t *timetable) until(fraction float64) context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	ctx, cancel := context.WithCancelCause(context.Background())
	s := step{after: time.Duration(fraction * float64(t.reserve)), cancel: cancel}
	s.timer = time.AfterFunc(time.Until(t.workEnd.Add(s.after)), func() { cancel(context.DeadlineExceeded) })
	t.steps = append(t.steps, s)
	return ctx
}

// hurry ends the time for running work now. Later steps keep their reserve.
func (t *timetable) hurry() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); now.Before(t.workEnd) {
		t.workEnd = now
		for _, s := range t.steps {
			s.timer.Reset(s.after)
		}
	}
}

func (t *timetable) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.steps {
		s.timer.Stop()
		s.cancel(nil)
	}
	t.steps = nil
}
