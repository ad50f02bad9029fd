package fleet

import (
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/demo"
	"github.com/lastcall/lastcall/internal/fleet"
)

func TestGracefulRestartsLoseRepeatAndReorderNothing(t *testing.T) {
	checkGracefulRestarts(t, demo.Config{})
}

func checkGracefulRestarts(t *testing.T, config demo.Config) {
	ctx := t.Context()
	config.ExtraLatency = 300 * time.Millisecond // which fills the concurrency
	rig := newRig(t, config)
	var stops []demo.Stop
	for wave, size := range waves(6) {
		must(t, rig.Work(ctx, 1500*time.Millisecond))
		old := rig.Workers()[:size]
		// In every other wave the new replicas join while the old ones drain, so
		// that last commits meet rebalances.
		early := size * (wave % 2)
		_, err := rig.Launch(early)
		must(t, err)
		stopped, err := rig.Stop(ctx, fleet.Term, old...)
		must(t, err)
		stops = append(stops, stopped...)
		_, err = rig.Launch(size - early)
		must(t, err)
	}
	if tally := finish(t, rig).Tally; tally.Repeated > 0 {
		t.Errorf("messages were repeated: %v", tally)
	}

	var busy, finished, handedOver int
	var durations []time.Duration
	for _, s := range stops {
		must(t, s.Err)
		c := s.Report.Components[0]
		if !c.Committed || len(c.Interrupted)+len(c.Abandoned)+len(c.Uncommitted) > 0 {
			t.Errorf("%s exited with status 0 after an unclean stop: %+v", s.Worker, c)
		}
		if c.Finished > 0 && c.HandedOver > 0 {
			busy++
		}
		finished, handedOver = finished+c.Finished, handedOver+c.HandedOver
		durations = append(durations, s.Report.Duration)
	}
	median, longest := spread(durations)
	t.Logf("%d stops, %d with work both running and waiting: %d finished, %d handed over; median %v, longest %v",
		len(stops), busy, finished, handedOver, median, longest)
	// Not all, since on a loaded machine the load can stall just before a stop.
	if 2*busy < len(stops) {
		t.Errorf("only %d of %d stops had work in flight, so the run proves too little", busy, len(stops))
	}
}
