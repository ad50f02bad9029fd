package scheduler

import (
	"sync/atomic"
	"time"
)

// clock tells the store's time, from its last reading and the time elapsed
// since. The replica's own wall clock plays no part, so skew cannot matter.
type clock struct{ last atomic.Pointer[reading] }

type reading struct{ store, local time.Time }

// observe takes a time that has just arrived in answer to a request. It lags by
// up to the round trip, so a slow answer does not set back a clock that agrees with it.
func (c *clock) observe(store, asked time.Time) {
	if c.last.Load() != nil {
		if ahead := c.now().Sub(store); ahead >= 0 && ahead <= time.Since(asked) {
			return
		}
	}
	c.last.Store(&reading{store.UTC(), time.Now()})
}

func (c *clock) now() time.Time {
	r := c.last.Load()
	return r.store.Add(time.Since(r.local)).Truncate(time.Microsecond)
}
