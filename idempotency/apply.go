package idempotency

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/internal/wait"
)

// event is a message that waits for its result.
type event struct {
	ctx     context.Context
	message *consumer.Message
	key     key
	result  error
	arrived time.Time
	ran     time.Duration // in its last call of the handler
}

// copy returns the message for one call of a handler, which may replace its fields and be called again.
func (e *event) copy() *consumer.Message {
	m := *e.message
	return &m
}

// work runs users' code on the new events of a transaction.
type work func(ctx context.Context, tx *sqlx.Tx, fresh []*event) error

// suspect is the error of the handler of one event among several.
type suspect struct {
	error
	event *event
}

func (s suspect) Unwrap() error { return s.error }

// unavailable is a failure that is the database's, and no message's.
type unavailable struct{ error }

func (u unavailable) Unwrap() error { return u.error }

// maxConflicts is how often a transaction that loses to others runs again at once. After that it backs off, for free.
const maxConflicts = 10

// apply is the one path of all three shapes. It applies the events in one
// transaction and sets their results. If that fails for one of them, it applies
// them in smaller parts until the one stands alone, so that it alone is blamed.
func (s *Store) apply(events []*event, do work) {
	for conflicts := 1; ; conflicts++ {
		if events = dropCancelled(events); len(events) == 0 {
			return
		}
		err := s.transact(events, do)
		who, named := errors.AsType[suspect](err)
		_, outage := errors.AsType[unavailable](err)
		verdicts, itemised := errors.AsType[verdicts](err)
		switch {
		case err == nil:
			return
		case slices.ContainsFunc(events, cancelled):
			// Only a handler that used most of the time can be blamed for a timeout.
			if named && cancelled(who.event) && who.event.ran > time.Since(who.event.arrived)/2 {
				who.event.result = who.error
			}
			continue
		case sqldb.Conflict(err) && conflicts < maxConflicts:
			s.noteConflict(events)
			wait.Sleep(events[0].ctx, wait.Backoff(time.Millisecond, 100*time.Millisecond, conflicts))
			continue
		case outage || sqldb.Conflict(err) || sqldb.Unavailable(err):
			err = ack.Postpone(0, fmt.Errorf("idempotency: %w", err))
		case itemised:
			events = slices.DeleteFunc(slices.Clone(events), func(e *event) bool { e.result = verdicts[e]; return e.result != nil })
			continue
		case len(events) > 1 && named:
			i := slices.Index(events, who.event)
			s.apply(events[:i], do)
			s.apply(events[i:i+1], do)
			s.apply(events[i+1:], do)
			return
		case len(events) > 1 && !ack.Decide(err).Free:
			s.apply(events[:len(events)/2], do)
			s.apply(events[len(events)/2:], do)
			return
		}
		if stack := guard.Stack(err); stack.Key != "" {
			m := events[0].message
			s.config.Logger.Error("handler panicked", "topic", m.Topic, "partition", m.Partition, "offset", m.Offset, stack)
		}
		for _, e := range events {
			e.result = err
		}
		return
	}
}

func cancelled(e *event) bool { return e.ctx.Err() != nil }

// dropCancelled gives the events whose context has ended a free retry, unless they have been blamed.
func dropCancelled(events []*event) []*event {
	if !slices.ContainsFunc(events, cancelled) {
		return events
	}
	return slices.DeleteFunc(slices.Clone(events), func(e *event) bool {
		if !cancelled(e) {
			return false
		}
		if e.result == nil {
			e.result = ack.Postpone(0, fmt.Errorf("idempotency: waiting for the database: %w", context.Cause(e.ctx)))
		}
		return true
	})
}

var errEndedByHandler = errors.New("idempotency: the handler must not commit or roll back its transaction")

// transact claims the events' keys, runs do on the new ones, and commits.
func (s *Store) transact(events []*event, do work) (err error) {
	ctx, release := untilAnyEnds(events)
	defer release()
	conn, err := s.connections.take(ctx)
	if err != nil {
		return unavailable{err}
	}
	sound := false
	defer func() { s.connections.put(conn, sound) }()
	tx, err := conn.BeginTxx(ctx, s.db.TxOptions(s.config.Isolation))
	if err != nil {
		return unavailable{err}
	}
	defer tx.Rollback() //nolint:errcheck // It fails only once the transaction has ended.

	fresh, writer, err := s.claim(ctx, tx, events)
	if err != nil {
		return unavailable{err}
	}
	if len(fresh) > 0 {
		err = guard.Call(func() error { return do(ctx, tx, fresh) })
	}
	// A context that ends also finishes tx, so it is read second.
	ended, inHandler := finished(tx), err != nil
	switch {
	case ctx.Err() != nil:
		return cmp.Or(err, context.Cause(ctx))
	case ended:
		return s.disown(conn, fresh, writer, err)
	case err == nil:
		if err = tx.Commit(); err == nil {
			sound = true
			countSkipped(events, fresh)
			return nil
		}
	}
	_ = tx.Rollback()
	// A network error may be the handler's own, so ask the connection. If it is
	// gone, the commit may have landed; the next attempt then finds the key.
	if sound = conn.PingContext(ctx) == nil; sound || inHandler && s.brokeConnection(events, err) {
		return err
	}
	return unavailable{err}
}

// brokeConnection reports whether a connection that was lost in a handler should count against it.
// Several events then part, until one loses it alone, and too often for an outage.
func (s *Store) brokeConnection(events []*event, err error) bool {
	// Drivers close the connection of a query whose own deadline passes.
	if len(events) > 1 || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return true
	}
	const tooOften, remembered = 10, 10_000
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.losses) >= remembered {
		clear(s.losses)
	}
	s.losses[events[0].key]++
	return s.losses[events[0].key] > tooOften
}

// claim returns the events that are new, in their order. Of copies among them, it returns the first.
func (s *Store) claim(ctx context.Context, tx *sqlx.Tx, events []*event) (fresh []*event, writer int64, err error) {
	if err := s.takeTurnIfContended(ctx, tx, events); err != nil {
		return nil, 0, err
	}
	keys, writer, err := s.keys.claim(ctx, tx, keysOf(events))
	if err != nil || len(keys) == len(events) {
		return events, writer, err
	}
	taken := make([]bool, len(keys))
	for _, e := range events {
		if i, isNew := slices.BinarySearch(keys, e.key); isNew && !taken[i] {
			taken[i], fresh = true, append(fresh, e)
		}
	}
	return fresh, writer, nil
}

func keysOf(events []*event) []key {
	keys := make([]key, len(events))
	for i, e := range events {
		keys[i] = e.key
	}
	return keys
}

// finished reports, without a round trip, whether tx has been committed or rolled back.
func finished(tx *sqlx.Tx) bool {
	return errors.Is(tx.Stmt(new(sql.Stmt)).Close(), sql.ErrTxDone) //nolint:sqlclosecheck // Close gives the answer.
}

// disown repairs a group whose handler may have committed: the keys of the
// events that had not run yet must not make them look like duplicates.
func (s *Store) disown(conn connection, fresh []*event, writer int64, cause error) error {
	if who, named := errors.AsType[suspect](cause); named {
		if unapplied := fresh[slices.Index(fresh, who.event)+1:]; len(unapplied) > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
			defer cancel()
			if err := s.db.Retry(ctx, func() error { return s.keys.disown(ctx, conn, keysOf(unapplied), writer) }); err != nil {
				return ack.DeadLetter(errors.Join(errEndedByHandler, err))
			}
		}
	}
	return errEndedByHandler
}

// untilAnyEnds returns a context that ends with that of any of the events.
func untilAnyEnds(events []*event) (context.Context, func()) {
	first := events[0].ctx
	if !slices.ContainsFunc(events, func(e *event) bool { return e.ctx.Done() != first.Done() }) {
		return first, func() {}
	}
	ctx, cancel := context.WithCancel(first)
	watched := map[<-chan struct{}]func() bool{}
	for _, e := range events {
		if watched[e.ctx.Done()] == nil {
			watched[e.ctx.Done()] = context.AfterFunc(e.ctx, cancel)
		}
	}
	return ctx, func() {
		for _, stop := range watched {
			stop()
		}
		cancel()
	}
}

// inTurn runs handler on each event, and stops at the first that fails.
func inTurn(handler Handler) work {
	return func(_ context.Context, tx *sqlx.Tx, fresh []*event) error {
		for i, e := range fresh {
			began := time.Now()
			err := guard.Call(func() error { return handler(e.ctx, tx, e.copy()) })
			e.ran = time.Since(began)
			switch {
			case err != nil:
			case cancelled(e):
				err = context.Cause(e.ctx)
			case i < len(fresh)-1 && finished(tx):
				err = errEndedByHandler
			}
			if err != nil {
				return suspect{err, e}
			}
		}
		return nil
	}
}
