package lock

import (
	"context"
	"time"
)

// Store keeps leases. Packages sqllock and redislock implement it, and
// locktest.TestStore checks an implementation; programs use it through a [Locker].
//
// Each method is atomic, and judges expiry by the store's own clock. Names
// compare byte for byte. A holder is a random text that stands for one grant.
//
// Calls run in a goroutine that can be left behind. A store whose calls always
// return by their context's deadline can spare acquisitions and releases that
// cost, with a method HeedsDeadlines() bool.
type Store interface {
	// Acquire grants the name for ttl, or returns [ErrHeld] while another
	// holder's lease runs. It may be repeated for the same holder.
	Acquire(ctx context.Context, name, holder string, ttl time.Duration) (Grant, error)
	// Renew makes the holder's lease end ttl from now, or returns [ErrLost] if it has ended.
	Renew(ctx context.Context, name, holder string, ttl time.Duration) error
	// Release ends the holder's lease. For anyone else it does nothing.
	Release(ctx context.Context, name, holder string) error
	// SwapNote replaces the name's note with next if it is still previous, and
	// returns the note as it then stands. It returns [ErrLost] unless the holder's lease runs.
	SwapNote(ctx context.Context, name, holder, previous, next string) (string, error)
	// Notes returns the note of each name, "" where there is none, and the store's time.
	Notes(ctx context.Context, names ...string) ([]string, time.Time, error)
}

// Grant is a store's answer to a successful Acquire.
type Grant struct {
	// Token is higher than that of any earlier grant of the name.
	Token int64
	// Note is a small text that outlasts leases, and that only a holder can
	// change. The scheduler keeps a job's progress in it.
	Note string
	// Time is the store's time.
	Time time.Time
}
