package lifecycle

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestExecutorBlocksWhenFullAndTakesWorkUntilItsPhase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		r.Flush("buffer", func(context.Context) error { r.note("flush"); return nil })
		tasks := r.NewExecutor("mail", 1)
		send := func(ctx context.Context) error { time.Sleep(time.Second); r.note("sent"); return ctx.Err() }
		r.Add(part{rig: r, name: "consumer", stop: func(Budget) (Summary, error) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			began := time.Now()
			if err := errors.Join(tasks.Go(ctx, send), tasks.Go(ctx, send)); err != nil || time.Since(began) != time.Second {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
			return Summary{}, nil
		}})
		r.resource("db")
		r.signalAfter(time.Second)
		if err := r.begin(t)(); err != nil || r.Report().Components[1].Finished != 1 {
			t.Errorf("got %v and %+v", err, r.Report())
		}
		r.expect(t, "sent", "stop consumer", "sent", "flush", "close db")
		if err := tasks.Go(context.Background(), send); !errors.Is(err, ErrStopped) {
			t.Errorf("after the stop: %v", err)
		}
	})
}

func TestExecutorCountsWhatItInterrupts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, never := newRig(Config{}), make(chan struct{})
		defer close(never)
		tasks := r.NewExecutor("mail", 8)
		obey := func(ctx context.Context) error {
			if <-ctx.Done(); !errors.Is(context.Cause(ctx), ErrDrainDeadline) {
				t.Error(context.Cause(ctx))
			}
			return nil
		}
		for _, task := range []func(context.Context) error{
			obey, obey, func(context.Context) error { <-never; return nil },
			func(ctx context.Context) error { <-Draining(ctx); return nil }, func(context.Context) error { panic("oops") },
		} {
			if err := tasks.Go(t.Context(), task); err != nil {
				t.Fatal(err)
			}
		}
		r.signalAfter(time.Second)
		const want = `executor mail: unclean stop: interrupted "task" ×2; abandoned "task"`
		if err := r.begin(t)(); err == nil || err.Error() != want || r.Report().Duration >= 20*time.Second {
			t.Errorf("got %v after %v", err, r.Report().Duration)
		}
	})
}

func TestExecutorWithRoomIgnoresAnEndedContextAndReportsLateTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		tasks := r.NewExecutor("mail", 100)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for range 50 {
			if err := tasks.Go(ended, pass); err != nil {
				t.Fatal(err)
			}
		}
		if err := tasks.Go(ended, func(ctx context.Context) error { <-Draining(ctx); return tasks.Go(ctx, pass) }); err != nil {
			t.Fatal(err)
		}
		r.signalAfter(time.Second)
		if err := r.begin(t)(); !errors.Is(err, ErrUnclean) || !strings.Contains(err.Error(), "refused task") {
			t.Errorf("got %v", err)
		}
	})
}
