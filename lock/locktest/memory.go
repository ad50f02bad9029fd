// Package locktest has an in-memory lock store for tests of jobs and locks, and
// [TestStore], the suite that every store passes.
package locktest

import (
	"context"
	"sync"
	"time"

	"github.com/lastcall/lastcall/lock"
)

// Store is an in-memory [lock.Store] on the process's clock, so it follows
// testing/synctest. The zero value is ready to use.
type Store struct {
	mu      sync.Mutex
	entries map[string]*entry
	failure error
}

type entry struct {
	holder, note string
	token        int64
	expires      time.Time
}

// Fail makes every call return err, until it is called with nil.
func (s *Store) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

// Forget drops every lease and note, as a Redis without persistence does when it restarts.
func (s *Store) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, e := range s.entries {
		s.entries[name] = &entry{token: e.token}
	}
}

func (s *Store) with(ctx context.Context, name string, do func(e *entry, running bool) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if s.entries == nil {
		s.entries = map[string]*entry{}
	}
	if s.entries[name] == nil {
		s.entries[name] = new(entry)
	}
	return do(s.entries[name], time.Now().Before(s.entries[name].expires))
}

func (s *Store) whileHeld(ctx context.Context, name, holder string, do func(*entry)) error {
	return s.with(ctx, name, func(e *entry, running bool) error {
		if !running || e.holder != holder {
			return lock.ErrLost
		}
		do(e)
		return nil
	})
}

// Acquire implements [lock.Store].
func (s *Store) Acquire(ctx context.Context, name, holder string, ttl time.Duration) (grant lock.Grant, err error) {
	err = s.with(ctx, name, func(e *entry, running bool) error {
		if running && e.holder != holder {
			return lock.ErrHeld
		}
		if !running {
			e.token++
		}
		e.holder, e.expires = holder, time.Now().Add(ttl)
		grant = lock.Grant{Token: e.token, Note: e.note, Time: time.Now()}
		return nil
	})
	return grant, err
}

// Renew implements [lock.Store].
func (s *Store) Renew(ctx context.Context, name, holder string, ttl time.Duration) error {
	return s.whileHeld(ctx, name, holder, func(e *entry) { e.expires = time.Now().Add(ttl) })
}

// Release implements [lock.Store].
func (s *Store) Release(ctx context.Context, name, holder string) error {
	return s.with(ctx, name, func(e *entry, _ bool) error {
		if e.holder == holder {
			e.expires = time.Time{}
		}
		return nil
	})
}

// SwapNote implements [lock.Store].
func (s *Store) SwapNote(ctx context.Context, name, holder, previous, next string) (note string, err error) {
	err = s.whileHeld(ctx, name, holder, func(e *entry) {
		if e.note == previous {
			e.note = next
		}
		note = e.note
	})
	return note, err
}

// Notes implements [lock.Store].
func (s *Store) Notes(ctx context.Context, names ...string) (notes []string, now time.Time, err error) {
	err = s.with(ctx, "", func(*entry, bool) error {
		notes, now = make([]string, len(names)), time.Now()
		for i, name := range names {
			if e := s.entries[name]; e != nil {
				notes[i] = e.note
			}
		}
		return nil
	})
	return notes, now, err
}
