package scheduler

import (
	"sync/atomic"
	"time"
)

// clock tells the store's time, from its last reading and the time elapsed
// since. The replica's own wall clock plays no part, so skew cannot matter.
type clock struct{ last atomic.Pointer[reading] }

type reading struct{ store, local time.Time }

// observe takes a time that has just arrived. It lags by the trip, so no tick comes early.
func (c *clock) observe(store time.Time) { c.last.Store(&reading{store.UTC(), time.Now()}) }

func (c *clock) now() time.Time {
	r := c.last.Load()
	return r.store.Add(time.Since(r.local)).Truncate(time.Microsecond)
}
