package scheduler_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/scheduler"
)

const day = 24 * time.Hour

func TestEachTickRunsOnceWhateverTheClocksSay(t *testing.T) {
	for _, schedule := range []string{"0 * * * * ?", "@every 1m"} {
		for _, skew := range []time.Duration{0, 5 * time.Second, 25 * time.Second} {
			inWorld(t, func(w *world) {
				w.skew = skew
				job := scheduler.Job{Name: "short", Schedule: schedule, Run: func(ctx context.Context, run scheduler.Run) error {
					if late := time.Now().Add(skew).Sub(run.Instant); late != 0 {
						w.Errorf("it ran %v late by the store's clock", late)
					}
					return w.taking(10*time.Millisecond)(ctx, run)
				}}
				for range 3 {
					w.start(job)
					time.Sleep(7 * time.Second)
				}
				w.sleepUntil(100*time.Minute + time.Second)
				w.expectRuns(steps(time.Minute, time.Minute, 100)...)
			})
		}
	}
}

func TestDaylightSavingDaysHaveTheRightRuns(t *testing.T) {
	for _, change := range []struct {
		midnight         string
		hours            int
		halfTwo, halfOne time.Duration
	}{
		{"2026-03-08T00:00:00-05:00", 23, 2 * time.Hour, 90 * time.Minute},
		{"2026-11-01T00:00:00-04:00", 25, 210 * time.Minute, 90 * time.Minute},
	} {
		for schedule, want := range map[string][]time.Duration{
			"30 2 * * *": {change.halfTwo}, "30 1 * * *": {change.halfOne}, "@hourly": steps(time.Hour, time.Hour, change.hours),
		} {
			inWorld(t, func(w *world) {
				w.epoch, _ = time.Parse(time.RFC3339, change.midnight)
				w.sleepUntil(0)
				job := scheduler.Job{Name: "nightly", Schedule: schedule, Zone: "America/New_York", Run: w.note}
				w.start(job)
				w.start(job)
				w.sleepUntil(time.Duration(change.hours) * time.Hour)
				w.expectRuns(want...)
			})
		}
	}
}

func TestWeeklyJobSurvivesDailyRestarts(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, midnight := range steps(0, day, 10) { // when no replica is up
			w.sleepUntil(midnight + time.Hour)
			r := w.start(scheduler.Job{Name: "weekly", Schedule: "@weekly", Run: w.note})
			w.sleepUntil(midnight + 23*time.Hour)
			_ = r.stop()
		}
		w.expectRuns(1*day, 8*day)
	})
}

func TestMissedTicksFollowThePolicy(t *testing.T) {
	const back = 14*day + 11*time.Hour + time.Second
	for name, c := range map[string]struct {
		job  scheduler.Job
		want []time.Duration
	}{
		"latest":          {scheduler.Job{Schedule: "@every 5s"}, []time.Duration{back - time.Second}},
		"skip":            {scheduler.Job{Schedule: "@every 5s", Missed: scheduler.Skip}, nil},
		"all":             {scheduler.Job{Schedule: "0 10 * * *", Missed: scheduler.RunAll}, steps(10*time.Hour, day, 15)},
		"all, capped":     {scheduler.Job{Schedule: "@every 5s", Missed: scheduler.RunAll, MaxCatchUp: 3}, steps(back-11*time.Second, 5*time.Second, 3)},
		"all, if in time": {scheduler.Job{Schedule: "0 10 * * *", Missed: scheduler.RunAll, MaxLateness: 2 * day}, steps(13*day+10*time.Hour, day, 2)},
		"in time":         {scheduler.Job{Schedule: "0 10 * * *", MaxLateness: 2 * time.Hour}, []time.Duration{14*day + 10*time.Hour}},
		"too late":        {scheduler.Job{Schedule: "0 10 * * *", MaxLateness: time.Hour}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				c.job.Name, c.job.Run = "job", w.note
				w.sleepUntil(time.Second)
				_ = w.start(c.job).stop()
				w.expectRuns() // a new job does not fire for the past
				w.sleepUntil(back)
				r := w.start(c.job)
				w.expectRuns(c.want...)
				next := w.status(r).Next.Sub(w.epoch)
				w.sleepUntil(next)
				w.expectRuns(next)
			})
		})
	}
}

func TestRunsNeverOverlap(t *testing.T) {
	for policy, want := range map[scheduler.MissedPolicy][]time.Duration{
		scheduler.RunLatest: {1 * time.Minute, 3 * time.Minute, 5 * time.Minute, 7 * time.Minute},
		scheduler.RunAll:    steps(time.Minute, time.Minute, 4),
		scheduler.Skip:      {1 * time.Minute, 4 * time.Minute, 7 * time.Minute},
	} {
		inWorld(t, func(w *world) {
			job := scheduler.Job{Name: "long", Schedule: "* * * * *", Missed: policy, Run: w.taking(130 * time.Second)}
			w.start(job)
			w.start(job)
			w.sleepUntil(8 * time.Minute)
			w.expectRuns(want...)
		})
	}
}

func TestRunOfADeadReplicaIsTakenOverABoundedNumberOfTimes(t *testing.T) {
	for atMostOnce, attempts := range map[bool]int{false: 4, true: 1} {
		inWorld(t, func(w *world) {
			job := scheduler.Job{Name: "fatal", Schedule: "@daily", AtMostOnce: atMostOnce, Run: w.taking(time.Hour / 2)}
			r := w.start(job)
			w.sleepUntil(day)
			for range 6 {
				r.kill()
				r = w.start(job)
				time.Sleep(17 * time.Second)
			}
			runs := w.expectRuns(steps(day, 0, attempts)...)
			for i, run := range runs {
				if run.Attempt != i+1 || i > 0 && run.Lease.Token() <= runs[i-1].Lease.Token() {
					w.Errorf("run %d is attempt %d with token %d", i, run.Attempt, run.Lease.Token())
				}
			}
			if s := w.status(r); !s.Running.IsZero() || !strings.Contains(s.History[0].Error, "cut short") {
				w.Errorf("status %+v", s)
			}
			w.sleepUntil(2 * day)
			w.expectRuns(2 * day)
		})
	}
}

func TestStopFinishesTheRunAndThenReleases(t *testing.T) {
	inWorld(t, func(w *world) {
		// The run outlasts the time for which a lease is trusted, so it needs renewals during the drain.
		job := scheduler.Job{Name: "job", Schedule: "@every 10s", Missed: scheduler.RunAll, Run: w.taking(14 * time.Second)}
		old := w.start(job)
		w.sleepUntil(10*time.Second + time.Millisecond)
		w.start(job)
		if err := old.stop(); err != nil || time.Since(w.epoch) != 24*time.Second {
			w.Fatalf("stopped at %v with %v", time.Since(w.epoch), err)
		}
		w.sleepUntil(26 * time.Second)
		if runs := w.expectRuns(10*time.Second, 20*time.Second); runs[1].Attempt != 1 {
			w.Errorf("runs %+v", runs)
		}
	})
}

func TestRunThatOutlastsTheDrainIsNamedAndTakenOver(t *testing.T) {
	inWorld(t, func(w *world) {
		job := scheduler.Job{Name: "long", Schedule: "@daily", Run: w.taking(time.Minute)}
		release := make(chan struct{})
		defer close(release)
		stuck := scheduler.Job{Name: "stuck", Schedule: "@daily", Run: func(context.Context, scheduler.Run) error { <-release; return nil }}
		old := w.start(job, stuck)
		w.sleepUntil(day)
		stuck.Run = w.note
		w.start(job, stuck)
		err := old.stop()
		want := `interrupted "long"@2000-01-02T00:00:00Z; abandoned "stuck"@2000-01-02T00:00:00Z`
		if err == nil || !strings.Contains(err.Error(), want) || time.Since(w.epoch) >= day+20*time.Second {
			w.Errorf("stopped at %v with %v", time.Since(w.epoch), err)
		}
		time.Sleep(time.Hour)
		w.expectRuns(day, day) // both of "long"; "stuck" still holds its lease
	})
}

func TestFailuresAreRetriedAcrossRestartsAndRecorded(t *testing.T) {
	inWorld(t, func(w *world) {
		job := scheduler.Job{Name: "bad", Schedule: "@hourly", Attempts: 3, Timeout: time.Minute, Run: func(ctx context.Context, run scheduler.Run) error {
			_ = w.note(ctx, run)
			switch run.Attempt {
			case 1:
				panic("oops")
			case 2:
				return errors.New("no")
			}
			<-ctx.Done()
			return errors.New(strings.Repeat("long", 1000))
		}}
		r := w.start(job)
		w.sleepUntil(time.Hour)
		if err := r.stop(); err != nil {
			w.Errorf("a stop between attempts gave %v", err)
		}
		r = w.start(job)
		w.sleepUntil(time.Hour + 30*time.Minute)
		w.expectRuns(time.Hour, time.Hour, time.Hour)
		w.sleepUntil(2*day + 30*time.Minute)
		history := w.status(r).History
		if last := history[0]; len(history) != 20 || last.Attempts != 3 || len(last.Error) > 300 || !strings.HasPrefix(last.Error, "failed: timed out after 1m0s") {
			w.Errorf("%d results, the last %+v", len(history), last)
		}
	})
}

func TestTickWaitsOutAStoreOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(scheduler.Job{Name: "job", Schedule: "@hourly", Missed: scheduler.Skip, Run: w.note})
		w.store.Fail(errors.New("down"))
		w.sleepUntil(70 * time.Minute)
		w.store.Fail(nil)
		w.sleepUntil(71 * time.Minute)
		w.expectRuns(time.Hour)
	})
}

func TestReplicasRememberWhatTheStoreHasLost(t *testing.T) {
	inWorld(t, func(w *world) {
		job := scheduler.Job{Name: "job", Schedule: "@hourly", Missed: scheduler.RunAll, Run: w.taking(time.Second)}
		w.start(job)
		w.start(job)
		w.sleepUntil(150 * time.Minute)
		w.store.Forget()
		w.sleepUntil(250 * time.Minute)
		w.expectRuns(steps(time.Hour, time.Hour, 4)...)
	})
}

func TestIdleJobsCostNoQueries(t *testing.T) {
	counts := map[int]int64{}
	for _, n := range []int{10, 1000} {
		inWorld(t, func(w *world) {
			jobs := make([]scheduler.Job, n)
			for i := range jobs {
				jobs[i] = scheduler.Job{Name: strconv.Itoa(i), Schedule: "@daily", Run: w.note}
			}
			_ = w.start(jobs...).stop()
			w.queries.Store(0)
			w.start(jobs...)
			w.sleepUntil(10 * time.Minute)
			counts[n] = w.queries.Load()
		})
	}
	if counts[10] != 11 || counts[1000] != 11 {
		t.Errorf("queries in a restart and ten idle minutes: %v", counts)
	}
}

// Stored records must open in every later release, so this text may not change.
func TestVersion1RecordOpens(t *testing.T) {
	inWorld(t, func(w *world) {
		const name = "job/billing/job"
		_, _ = w.store.Acquire(w.Context(), name, "h", time.Second)
		_, _ = w.store.SwapNote(w.Context(), name, "h", "", `{"v":1,"done":"1999-12-30T00:00:00Z",`+
			`"claim":{"instant":"1999-12-31T00:00:00Z","started":"1999-12-31T00:00:00.5Z","attempts":2,"failures":1,"takeovers":1,"retry_at":"2000-01-01T00:00:05Z"},`+
			`"history":[{"instant":"1999-12-30T00:00:00Z","started":"1999-12-30T00:00:01Z","ended":"1999-12-30T00:00:02Z","attempts":1,"token":9,"error":"failed: x"}]}`)
		r := w.start(scheduler.Job{Name: "job", Schedule: "@daily", Attempts: 4, Run: w.note})
		w.sleepUntil(4 * time.Second)
		w.expectRuns()
		w.sleepUntil(6 * time.Second)
		runs := w.expectRuns(-day, 0)
		if oldest := w.status(r).History[2]; runs[0].Attempt != 3 || oldest.Token != 9 || oldest.Error != "failed: x" || oldest.Ended.Sub(oldest.Started) != time.Second {
			w.Errorf("attempt %d, history %+v", runs[0].Attempt, oldest)
		}
	})
}

func TestBadJobsAreRefusedByName(t *testing.T) {
	for want, job := range map[string]scheduler.Job{
		"expected 5 to 6 fields":  {Schedule: "* * *"},
		`minute is "61"`:          {Schedule: "61 * * * *"},
		"empty":                   {},
		"never fires":             {Schedule: "0 0 30 2 *"},
		"whole number":            {Schedule: "@every 1500ms"},
		"units s, m or h":         {Schedule: "@every 5"},
		"time zone in Zone":       {Schedule: "TZ=UTC"},
		"step of 90":              {Schedule: "*/90 * * * *"},
		"needs 6 fields":          {Schedule: "0 0 12 * ?"},
		"others as either":        {Schedule: "0 0 */2 * MON"},
		`day of the month is "l"`: {Schedule: "0 0 0 L * ?"},
		"whatever the Zone":       {Schedule: "@every 24h", Zone: "Asia/Tokyo"},
		"make one of them *":      {Schedule: "0 0 9 1-7 * MON"},
		`Zone "Mars/Olympus"`:     {Schedule: "@daily", Zone: "Mars/Olympus"},
		"Zone is Local":           {Schedule: "@daily", Zone: "Local"},
		"rules out Attempts":      {Schedule: "@daily", AtMostOnce: true, Attempts: 2},
		"Missed is":               {Schedule: "@daily", Missed: "some"},
		"MaxCatchUp needs":        {Schedule: "@daily", MaxCatchUp: 5},
		"Timeout is 30ns":         {Schedule: "@daily", Timeout: 30},
	} {
		job.Name, job.Run = "nightly", func(context.Context, scheduler.Run) error { return nil }
		_, err := scheduler.New(new(locktest.Store), scheduler.Config{Service: "s", Jobs: []scheduler.Job{job}})
		if err == nil || !strings.Contains(err.Error(), `job "nightly"`) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestRunThatEndsInAnOutageIsRecordedAfterIt(t *testing.T) {
	for _, recovers := range []bool{true, false} {
		inWorld(t, func(w *world) {
			job := scheduler.Job{Name: "job", Schedule: "@daily", Run: func(ctx context.Context, run scheduler.Run) error {
				w.store.Fail(errors.New("down"))
				return w.note(ctx, run)
			}}
			r := w.start(job)
			w.sleepUntil(day + time.Hour)
			if !recovers {
				if err := r.stop(); err == nil || !strings.Contains(err.Error(), `not committed "job"`) {
					w.Errorf("got %v", err)
				}
				return
			}
			w.store.Fail(nil)
			time.Sleep(time.Minute)
			if err := r.stop(); err != nil {
				w.Error(err)
			}
			w.start(job)
			w.expectRuns(day)
		})
	}
}
