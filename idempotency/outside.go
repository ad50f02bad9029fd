package idempotency

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lock"
)

// OnceOutside is for an effect that no transaction covers, such as an HTTP call.
// It claims the event under a lease, runs handler, and marks the event done. A
// copy that meets a live claim waits, unacked; a dead worker's claim is taken over.
//
// This is not exactly once. A worker that dies, freezes or loses the database
// between the effect and the mark leaves the event to run again, and so does an
// effect that happened although its call failed. Pass the event id to the other
// system as its idempotency key wherever it takes one.
func (s *Store) OnceOutside(locker *lock.Locker, eventID EventID, handler consumer.Handler) consumer.Handler {
	require(locker != nil && eventID != nil && handler != nil, "OnceOutside needs a locker, an EventID and a handler")
	// A transaction's id says nothing about an outside effect of the same event.
	s = s.For(s.config.Consumer + "\x00outside")
	return func(ctx context.Context, m *consumer.Message) error {
		k, err := s.keyOf(eventID, m)
		if err != nil {
			return err
		}
		var lease *lock.Lease
		var done bool
		err = s.connections.within(ctx, func() (err error) {
			if done, err = s.isDone(ctx, k); done || err != nil {
				return err
			}
			if lease, err = locker.Try(ctx, "event/"+string(k)); err == nil {
				done, err = s.isDone(ctx, k) // the last holder may have finished in between
			}
			return err
		})
		if lease != nil {
			// An unreleased lease expires. The wait for a connection may outlast ctx.
			defer s.connections.within(context.WithoutCancel(ctx), lease.Release) //nolint:errcheck // See above.
		}
		switch {
		case errors.Is(err, lock.ErrHeld):
			return ack.Postpone(time.Second, errors.New("idempotency: another copy of the event is running"))
		case err != nil:
			return ack.Postpone(0, fmt.Errorf("idempotency: %w", err))
		case done:
			countDuplicate(ctx, m)
			return nil
		}

		held, release := wait.Either(ctx, lease.Context())
		defer release()
		if err := handler(held, m); err != nil && lease.Err() != nil {
			return ack.Postpone(0, errors.Join(lease.Err(), err))
		} else if err != nil {
			return err
		}
		s.markDone(ctx, k, m)
		return nil
	}
}

func (s *Store) isDone(ctx context.Context, k key) (done bool, err error) {
	err = s.db.Retry(ctx, func() error {
		found, err := s.keys.find(ctx, s.db, []key{k}, "")
		done = len(found) > 0
		return err
	})
	return done, err
}

// markDone tries for as long as the attempt lasts, and once after. The effect has
// happened, so the message is acked either way: a nack would only repeat it.
func (s *Store) markDone(ctx context.Context, k key, m *consumer.Message) {
	for failures := 1; ; failures++ {
		limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		err := s.connections.within(limit, func() error {
			_, _, err := s.keys.claim(limit, s.db, []key{k})
			return err
		})
		cancel()
		if err == nil {
			return
		}
		if !wait.Sleep(ctx, wait.Backoff(10*time.Millisecond, time.Second, failures)) {
			s.config.Logger.Error("an effect was not marked as done; a copy of its event would repeat it",
				"topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "error", err)
			return
		}
	}
}
