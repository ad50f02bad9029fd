// Package mistake ties a validation error to its field, so that package config can find the line.
package mistake

import (
	"errors"
	"fmt"
)

// Error is one mistake in a Config struct.
type Error struct {
	// Prefix names the package and the item, for a reader who has no line to go by.
	Prefix string
	// Path leads from the struct to the item, such as {"Topics", "orders"}. It is empty for the struct's own fields.
	Path []string
	// Field is the Go field within the item, such as "Retry.Backoff", or "" for the item as a whole.
	Field   string
	Problem string
}

func (e *Error) Error() string { return e.Prefix + e.Problem }

// List gathers the mistakes of one struct, or of one item in it.
type List struct {
	Prefix string
	Path   []string
	errs   []error
}

// Require adds a mistake unless ok.
func (l *List) Require(ok bool, field, format string, args ...any) {
	if !ok {
		l.errs = append(l.errs, &Error{l.Prefix, l.Path, field, fmt.Sprintf(format, args...)})
	}
}

// Blame adds the plain errors that are joined in err, as mistakes in field.
func (l *List) Blame(field string, err error) {
	for _, e := range Split(err) {
		l.Require(false, field, "%v", e)
	}
}

// Err joins the mistakes.
func (l *List) Err() error { return errors.Join(l.errs...) }

// Split undoes [errors.Join], at any depth.
func Split(err error) (each []*Error) {
	switch e := err.(type) { //nolint:errorlint // a wrapped error stays whole
	case nil:
	case *Error:
		each = append(each, e)
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			each = append(each, Split(part)...)
		}
	default:
		each = append(each, &Error{Problem: err.Error()})
	}
	return each
}
