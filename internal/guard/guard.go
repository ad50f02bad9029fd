// Package guard calls users' functions so that they cannot take their caller down.
package guard

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Panic is the error of a function that panicked.
type Panic struct {
	Value any
	Stack string
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// Stack returns, for a log line, where err's panic happened. If it was none, slog leaves the attribute out.
func Stack(err error) slog.Attr {
	if p, ok := errors.AsType[*Panic](err); ok {
		return slog.String("stack", p.Stack)
	}
	return slog.Attr{}
}

// Go calls f in a goroutine, which the caller may leave behind. A panic or runtime.Goexit becomes its error.
func Go(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		err := errors.New("it ended its goroutine")
		defer func() { result <- err }()
		err = Call(f)
	}()
	return result
}

// Call calls f. A panic becomes its error.
func Call(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &Panic{p, string(debug.Stack())}
		}
	}()
	return f()
}
