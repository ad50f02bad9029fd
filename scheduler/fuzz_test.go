package scheduler

import (
	"testing"
	"time"
)

// Replicas ask at different moments, and must agree on the ticks.
func FuzzSchedule(f *testing.F) {
	var zones []*time.Location
	for _, name := range []string{"UTC", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "America/Sao_Paulo", "Africa/Casablanca"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			f.Fatal(err)
		}
		zones = append(zones, zone)
	}
	for i, text := range []string{"@every 90s", "30 2 * * MON-7", "0 */5 1-3 * * ?", "@daily", "0 0 29 2 *", "15 * 1,15 JAN-jun 5"} {
		f.Add(text, uint8(i), uint32(1772946000), uint32(3600)) // two hours before New York's clocks go forward
	}
	f.Fuzz(func(t *testing.T, text string, zone uint8, second, later uint32) {
		next, err := parseSchedule(text, zones[int(zone)%len(zones)])
		if err != nil {
			return
		}
		after := time.Unix(int64(second%3_900_000_000), 0) // up to 2093, since 2100 has no 29 February
		for range 3 {
			tick := next(after)
			if !tick.After(after) || tick.Nanosecond() != 0 {
				t.Fatalf("%q: the tick after %v is %v", text, after, tick)
			}
			for _, between := range []time.Time{after.Add(time.Duration(later) * time.Second % tick.Sub(after)), tick.Add(-time.Nanosecond)} {
				if other := next(between); !other.Equal(tick) {
					t.Fatalf("%q: the tick after %v is %v, but that after %v is %v", text, after, tick, between, other)
				}
			}
			if after = tick; after.Year() > 2093 {
				return
			}
		}
	})
}

func FuzzRecord(f *testing.F) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	claimed := record{Done: at}.withClaim(claim{Instant: at, Started: at, Attempts: 2, Failures: 1, RetryAt: at})
	f.Add(claimed.note())
	f.Add(claimed.ended(at, 7, "failed").note())
	f.Add(`{"v":1,"done":"2026-01-02T03:04:05+02:00"}`)
	f.Fuzz(func(t *testing.T, note string) {
		r, err := parseRecord(note)
		if err != nil {
			return
		}
		again, err := parseRecord(r.note())
		if err != nil || again.Version != recordVersion || again.note() != r.note() || !again.Done.Equal(r.Done) {
			t.Fatalf("%q became %q, %v", note, r.note(), err)
		}
	})
}
