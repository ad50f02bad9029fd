package servers

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"strconv"
	"sync"
	"testing"
)

// Shared starts something that a package's tests share.
type Shared func(context.Context) (io.Closer, error)

// Into returns a Shared that leaves what it has started in *variable.
func Into[T io.Closer](variable *T, start func(context.Context) (T, error)) Shared {
	return func(ctx context.Context) (_ io.Closer, err error) {
		*variable, err = start(ctx)
		return *variable, err
	}
}

// Main is the body of a TestMain. It starts all that is shared side by side, runs the tests, and closes it.
// Tests on servers mostly wait, so parallel replaces the number of cores as the default of -parallel.
func Main(m *testing.M, parallel int, shared ...Shared) {
	closers, errs := make([]io.Closer, len(shared)), make([]error, len(shared))
	var starts sync.WaitGroup
	for i, start := range shared {
		starts.Go(func() { closers[i], errs[i] = start(context.Background()) })
	}
	starts.Wait()
	err := errors.Join(errors.Join(errs...), flag.Set("test.parallel", strconv.Itoa(parallel)))
	if err == nil {
		m.Run()
	}
	for i, closer := range closers {
		if errs[i] == nil {
			err = errors.Join(err, closer.Close())
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}
