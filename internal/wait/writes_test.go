package wait

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestCloseWaitsForWritesAndInterruptsThoseThatHang(t *testing.T) {
	for takes, wantWait := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: closeTimeout} {
		synctest.Test(t, func(t *testing.T) {
			var w Writes
			if err := w.Begin(); err != nil {
				t.Fatal(err)
			}
			began, ending := time.Now(), time.AfterFunc(takes, w.End)
			err := w.Close(func() { ending.Reset(0) })
			if waited := time.Since(began); waited != wantWait || (err != nil) != (takes > closeTimeout) {
				t.Errorf("a write of %v: Close returned %v after %v", takes, err, waited)
			}
			if err := w.Begin(); !errors.Is(err, ErrClosed) {
				t.Errorf("a write after Close got %v", err)
			}
		})
	}
}
