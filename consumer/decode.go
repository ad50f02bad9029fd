package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lastcall/lastcall/ack"
)

// Decode returns a handler that gives next each message's decoded value. What
// decode refuses is dead-lettered without retries, unless its error chooses
// another outcome, as ack.Postpone does for a schema registry that is down.
func Decode[T any](decode func(*Message) (T, error), next func(ctx context.Context, m *Message, value T) error) Handler {
	return func(ctx context.Context, m *Message) error {
		value, err := decode(m)
		switch {
		case err == nil:
			return next(ctx, m, value)
		case ack.Decide(err) != ack.Decision{Outcome: ack.Nacked}:
			return err
		}
		return ack.DeadLetter(fmt.Errorf("cannot decode the message: %w", err))
	}
}

// JSON is [Decode] with encoding/json. It refuses a tombstone and a bare null, which would pass for a zero value.
func JSON[T any](next func(ctx context.Context, m *Message, value T) error) Handler {
	return Decode(decodeJSON[T], next)
}

// decodeJSON keeps the payload out of its errors, which the package's own would quote.
func decodeJSON[T any](m *Message) (none T, _ error) {
	var value *T
	err := json.Unmarshal(m.Value, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return none, fmt.Errorf("it is not JSON, at byte %d of %d", syntax.Offset, len(m.Value))
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return none, fmt.Errorf("the field %q is not of type %v", mismatch.Field, mismatch.Type)
	}
	switch {
	case err != nil:
		return none, fmt.Errorf("a field of %T refuses its value, with a %T", none, err)
	case value == nil:
		return none, errors.New("it is null")
	}
	return *value, nil
}
