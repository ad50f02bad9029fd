package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"
)

// env is what the cases of one run share. It is not safe for concurrent use.
type env struct {
	scale   float64
	closers []io.Closer
}

// scaled applies -scale to a size or a duration. The result is positive.
func scaled[T int | time.Duration](e *env, full T) T {
	return max(1, T(float64(full)*e.scale))
}

// lazy turns a Start function of package servers into one that starts its server
// at the first call and returns the same one after that. The run's end closes it.
func lazy[S io.Closer](start func(context.Context) (S, error)) func(context.Context, *env) (S, error) {
	var server S
	started := false
	return func(ctx context.Context, e *env) (_ S, err error) {
		if !started {
			if server, err = start(ctx); err == nil {
				started = true
				e.closers = append(e.closers, server)
			}
		}
		return server, err
	}
}

func (e *env) close() (err error) {
	for _, c := range slices.Backward(e.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}
