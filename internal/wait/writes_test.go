package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestCloseWaitsForWritesAndInterruptsThoseThatHang(t *testing.T) {
	for takes, want := range map[time.Duration]error{time.Second: nil, time.Hour: errClosed} {
		synctest.Test(t, func(t *testing.T) {
			w, began, written := NewWrites(), time.Now(), make(chan error, 1)
			write := func(ctx context.Context) error {
				Sleep(ctx, takes)
				return context.Cause(ctx)
			}
			go func() { written <- w.Do(t.Context(), write) }()
			synctest.Wait()
			err := w.Close()
			if waited, got := time.Since(began), <-written; waited != min(takes, closeTimeout) || !errors.Is(got, want) || (err == nil) != (want == nil) {
				t.Errorf("a write of %v got %v; Close returned %v after %v", takes, got, err, waited)
			}
			if err := w.Do(t.Context(), write); !errors.Is(err, errClosed) {
				t.Errorf("a write after Close got %v", err)
			}
		})
	}
}
