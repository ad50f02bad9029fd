package idempotency

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"
)

// Shared transactions lock many rows in no agreed order, so over a few hot rows
// they would deadlock nearly every time, and PostgreSQL takes a second to notice
// each. After a conflict they therefore take turns for a while, across all
// replicas, on one reserved row. Hot rows make them wait for each other anyway.
const contendedFor = time.Minute

func (s *Store) noteConflict(events []*event) {
	if len(events) > 1 {
		s.conflictAt.Store(new(time.Now()))
	}
}

func (s *Store) takeTurnIfContended(ctx context.Context, tx *sqlx.Tx, events []*event) error {
	if at := s.conflictAt.Load(); len(events) == 1 || at == nil || time.Since(*at) > contendedFor {
		return nil
	}
	return s.keys.takeTurn(ctx, tx, newKey(s.config.Consumer, "", "")) // no event has an empty id
}
