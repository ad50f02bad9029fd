//go:build unix

package main

import (
	"context"
	"errors"
	"time"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
	"github.com/lastcall/lastcall/lock"
)

// recordingStore records each call that can change who holds a name.
type recordingStore struct{ lock.Store }

func (s recordingStore) Acquire(ctx context.Context, name, holder string, ttl time.Duration) (lock.Grant, error) {
	returned := call(record.Acquire, name, holder)
	grant, err := s.Store.Acquire(ctx, name, holder, ttl)
	return grant, returned(grant.Token, err)
}

func (s recordingStore) Renew(ctx context.Context, name, holder string, ttl time.Duration) error {
	returned := call(record.Renew, name, holder)
	return returned(0, s.Store.Renew(ctx, name, holder, ttl))
}

func (s recordingStore) Release(ctx context.Context, name, holder string) error {
	returned := call(record.Release, name, holder)
	return returned(0, s.Store.Release(ctx, name, holder))
}

func call(kind record.Kind, name, holder string) (returned func(token int64, err error) error) {
	e := record.Event{Kind: kind, Name: name, Holder: holder, Since: record.Now()}
	emit(e)
	return func(token int64, err error) error {
		switch {
		case err == nil:
			e.Outcome, e.Token = record.Granted, token
		case errors.Is(err, lock.ErrHeld), errors.Is(err, lock.ErrLost):
			e.Outcome = record.Denied
		}
		emit(e)
		return err
	}
}
