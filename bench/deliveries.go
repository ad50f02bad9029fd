package main

import (
	"context"
	"slices"
	"sync"
	"time"
)

var (
	medianDelay       = metric{"median delay, ms", 2}
	p99Delay          = metric{"p99 delay, ms", 0}
	worstDelay        = metric{"worst delay, ms", 0}
	repeatsPerRestart = metric{"repeats/restart", 1}
	stillWaiting      = metric{"messages still waiting", 0}
)

// deliveries follows numbered messages from the send to the handler.
type deliveries struct {
	mu      sync.Mutex
	trips   []trip
	first   int // the first trip that counts
	repeats int
}

type trip struct{ sent, handled time.Time }

func (t trip) waiting() bool { return t.handled.IsZero() }

// depart numbers a message that is about to be sent.
func (d *deliveries) depart() uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trips = append(d.trips, trip{sent: time.Now()})
	return uint32(len(d.trips) - 1)
}

func (d *deliveries) arrive(number uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.trips[number].waiting() {
		d.trips[number].handled = time.Now()
	} else {
		d.repeats++
	}
}

// begin leaves the delays and repeats so far out of the summary.
func (d *deliveries) begin() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.first, d.repeats = len(d.trips), 0
}

// catchUp waits until no message has been waiting for lag or more, or ctx ends.
// It reports false if the limit passes first.
func (d *deliveries) catchUp(ctx context.Context, lag, limit time.Duration) bool {
	late := func(t trip) bool { return t.waiting() && time.Since(t.sent) >= lag }
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		d.mu.Lock()
		waiting := slices.ContainsFunc(d.trips, late)
		d.mu.Unlock()
		if !waiting || ctx.Err() != nil {
			return true
		}
	}
	return false
}

// summarize gives a message that is still waiting its delay so far.
func (d *deliveries) summarize(restarts int) sample {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := sample{repeatsPerRestart: float64(d.repeats) / float64(restarts)}
	var delays []float64
	for _, t := range d.trips[d.first:] {
		if t.waiting() {
			t.handled = time.Now()
			s[stillWaiting]++
		}
		delays = append(delays, t.handled.Sub(t.sent).Seconds()*1000)
	}
	slices.Sort(delays)
	s[medianDelay] = delays[len(delays)/2]
	s[p99Delay], s[worstDelay] = delays[len(delays)*99/100], delays[len(delays)-1]
	return s
}
