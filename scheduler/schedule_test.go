package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"
)

func mustSchedule(t *testing.T, text, zone string) (schedule, *time.Location) {
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	s, err := parseSchedule(text, location)
	if err != nil {
		t.Fatal(err)
	}
	return s, location
}

func TestTicks(t *testing.T) {
	const newYork = "America/New_York"
	for _, c := range []struct {
		text, zone, after string
		want              []string
	}{
		{"0 */5 * * * ?", "", "2026-01-01T00:03:00Z", []string{"01-01 00:05 +0000", "01-01 00:10 +0000"}},
		{"  0 9\t* * Mon-FRI\r\n", "Asia/Kolkata", "2026-01-02T04:00:00Z", []string{"01-05 09:00 +0530"}},
		{"@Weekly", "", "2026-01-01T00:00:00Z", []string{"01-04 00:00 +0000"}},
		{"@every 7m", "", "1970-01-01T00:08:30Z", []string{"01-01 00:14 +0000", "01-01 00:21 +0000"}},
		{"0 0 * * 2,7", "", "2026-01-01T00:00:00Z", []string{"01-04 00:00 +0000", "01-06 00:00 +0000"}},
		{"0 0 0 ? * SAT-SUN", "", "2026-01-01T00:00:00Z", []string{"01-03 00:00 +0000", "01-04 00:00 +0000", "01-10 00:00 +0000"}},
		{"0 0 29 2 *", newYork, "2040-12-31T12:00:00Z", []string{"02-29 00:00 -0500"}},
		{"30 2 * * *", newYork, "2026-03-07T00:00:00Z", []string{"03-07 02:30 -0500", "03-08 03:00 -0400", "03-09 02:30 -0400"}},
		{"0,30 2,3 * * *", newYork, "2026-03-08T00:00:00Z", []string{"03-08 03:00 -0400", "03-08 03:30 -0400", "03-09 02:00 -0400"}},
		{"30 1 * * *", newYork, "2026-11-01T00:00:00Z", []string{"11-01 01:30 -0400", "11-02 01:30 -0500"}},
		{"30 1 * * *", newYork, "2026-11-01T06:10:00Z", []string{"11-02 01:30 -0500"}},
		{"@hourly", newYork, "2026-03-08T05:30:00Z", []string{"03-08 01:00 -0500", "03-08 03:00 -0400"}},
		{"@hourly", newYork, "2026-11-01T04:30:00Z", []string{"11-01 01:00 -0400", "11-01 01:00 -0500", "11-01 02:00 -0500"}},
		{"@daily", "America/Santiago", "2026-09-05T12:00:00Z", []string{"09-06 01:00 -0300", "09-07 00:00 -0300"}},
	} {
		s, zone := mustSchedule(t, c.text, c.zone)
		tick, _ := time.Parse(time.RFC3339, c.after)
		var got []string
		for range c.want {
			tick = s(tick)
			got = append(got, tick.In(zone).Format("01-02 15:04 -0700"))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q in %s: got %q, want %q", c.text, c.zone, got, c.want)
		}
	}
}

// Replicas start at different times, and must still agree on the ticks.
func TestDailyJobRunsOnceADayFromAnyStart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, zone := range []string{"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "Africa/Casablanca", "UTC"} {
		for _, text := range []string{"0 0 * * *", "45 1 * * *", "15 2 * * *", "0 3 * * *"} {
			s, location := mustSchedule(t, text, zone)
			tick := s(time.Date(2039, 1, 1, 12, 0, 0, 0, location))
			for day := range 800 {
				if want := time.Date(2039, 1, 2+day, 12, 0, 0, 0, location); tick.In(location).YearDay() != want.YearDay() {
					t.Fatalf("%q in %s: tick %v, want one on %v", text, zone, tick.In(location), want)
				}
				next := s(tick)
				if between := tick.Add(time.Duration(random.Int64N(int64(next.Sub(tick))))); !s(between).Equal(next) {
					t.Fatalf("%q in %s: after %v comes %v, not %v", text, zone, between, s(between), next)
				}
				tick = next
			}
		}
	}
}

func TestLongOutageIsSearchedFromItsEnd(t *testing.T) {
	every, _ := mustSchedule(t, "* * * * * *", "")
	calls := 0
	counted := schedule(func(after time.Time) time.Time { calls++; return every(after) })
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	if got := counted.oldestOfLast(100, time.Time{}, now); !got.Equal(now.Add(-99*time.Second)) || calls > 500 {
		t.Errorf("got %v after %d calls", got, calls)
	}
}

func TestSlowAnswerDoesNotSetTheClockBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		asked := time.Now()
		c.observe(asked, asked)
		time.Sleep(5 * time.Second)
		if c.observe(asked, asked); !c.now().Equal(time.Now()) {
			t.Errorf("it is %v behind", time.Since(c.now()))
		}
		if c.observe(asked, time.Now()); !c.now().Equal(asked) {
			t.Error("it did not follow a store whose clock stepped back")
		}
	})
}
