package idempotency

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
)

// BatchHandler applies the new messages of a batch in tx, under the rules of
// [Handler]. Any error rolls all of them back. To say which are at fault, return
// [consumer.BatchErrors]; the rest then run again without them. After another
// error the batch is halved until the one at fault stands alone.
type BatchHandler func(ctx context.Context, tx *sqlx.Tx, messages []*consumer.Message) error

// OnceBatch runs handler in one transaction for each batch. Give it to [consumer.Batch].
func (s *Store) OnceBatch(eventID EventID, handler BatchHandler) consumer.BatchHandler {
	require(eventID != nil && handler != nil, "OnceBatch needs an EventID and a handler")
	return func(ctx context.Context, messages []*consumer.Message) error {
		all, valid := make([]event, len(messages)), make([]*event, 0, len(messages))
		for i, m := range messages {
			e := &all[i]
			*e = event{ctx: ctx, message: m}
			if e.key, e.result = s.keyOf(eventID, m); e.result == nil {
				valid = append(valid, e)
			}
		}
		began, inHandler := time.Now(), time.Duration(0)
		s.apply(valid, func(ctx context.Context, tx *sqlx.Tx, fresh []*event) error {
			defer func(called time.Time) { inHandler += time.Since(called) }(time.Now())
			return together(ctx, tx, fresh, handler)
		})

		results := make(consumer.BatchErrors, len(all))
		for i := range all {
			results[i] = all[i].result
		}
		switch {
		case errors.Join(results...) == nil:
			return nil
		case ctx.Err() != nil && inHandler > time.Since(began)/2:
			return context.Cause(ctx) // the runtime finds the slow one by running each alone
		}
		return results
	}
}

func together(ctx context.Context, tx *sqlx.Tx, fresh []*event, handler BatchHandler) error {
	messages := make([]*consumer.Message, len(fresh))
	for i, e := range fresh {
		messages[i] = e.copy()
	}
	err := handler(ctx, tx, messages)
	results, itemised := errors.AsType[consumer.BatchErrors](err)
	if !itemised {
		return err
	}
	if len(results) != len(fresh) {
		return fmt.Errorf("idempotency: the handler returned %d results for %d messages", len(results), len(fresh))
	}
	failed := verdicts{}
	for i, result := range results {
		if result != nil {
			failed[fresh[i]] = result
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return failed
}

// verdicts are the failures that a batch handler has named. It is never empty.
type verdicts map[*event]error

func (v verdicts) Error() string   { return v.Unwrap()[0].Error() }
func (v verdicts) Unwrap() []error { return slices.Collect(maps.Values(v)) }
