// Package ack says how a message ends, and keeps the ledger of settled offsets.
// It does no I/O.
//
// A handler chooses the outcome with its return value: nil acks, any error
// nacks, and [DeadLetter], [RetryAfter] and [Postpone] refine an error. They
// keep their meaning when wrapped with %w; where several are nested, the
// outermost wins. Those three are all that a handler needs; the rest of the
// package serves the runtime and broker adapters.
package ack

import (
	"errors"
	"time"
)

// Outcome is one of the three ways in which an attempt ends.
type Outcome int

const (
	// Acked settles the message.
	Acked Outcome = iota
	// Nacked runs the message again later, or dead-letters it after its last attempt.
	Nacked
	// DeadLettered settles the message once the broker has confirmed its copy.
	DeadLettered
)

func (o Outcome) String() string {
	switch o {
	case Acked:
		return "ack"
	case Nacked:
		return "nack"
	default:
		return "dead-letter"
	}
}

// Decision is what a handler's result asks for.
type Decision struct {
	Outcome Outcome
	// Delay is the wait before the next attempt. Zero leaves it to the retry policy.
	Delay time.Duration
	// Free is set when the failure spends no attempt.
	Free bool
}

// Decide reads a handler's result.
func Decide(err error) Decision {
	if err == nil {
		return Decision{Outcome: Acked}
	}
	if d, ok := errors.AsType[*decided](err); ok {
		return d.Decision
	}
	return Decision{Outcome: Nacked}
}

// DeadLetter sends the message to the dead-letter topic without further attempts.
// The result is never nil, even if err is.
func DeadLetter(err error) error {
	return &decided{Decision{Outcome: DeadLettered}, err}
}

// RetryAfter nacks the message and sets the wait before its next attempt. It
// spends an attempt like any other error. The result is never nil, even if err is.
func RetryAfter(delay time.Duration, err error) error {
	return &decided{Decision{Outcome: Nacked, Delay: max(delay, time.Nanosecond)}, err}
}

// Postpone nacks the message without spending an attempt, so it never leads to
// a dead letter. It is for failures that are not the message's fault, such as a
// dependency that is down. A zero delay leaves the wait to the retry policy.
// The result is never nil, even if err is.
func Postpone(delay time.Duration, err error) error {
	return &decided{Decision{Outcome: Nacked, Delay: max(delay, 0), Free: true}, err}
}

type decided struct {
	Decision
	cause error
}

func (d *decided) Error() string {
	if d.cause == nil {
		return d.Outcome.String() + " with no reason given"
	}
	return d.cause.Error()
}

func (d *decided) Unwrap() error { return d.cause }
