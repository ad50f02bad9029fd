package fleet

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/internal/demo"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/fleet"
)

const (
	// sessionTimeout is short, yet does not expire a live worker on a loaded machine.
	sessionTimeout = 6 * time.Second

	// Commits go out once a second. A rebalance or a loaded machine can delay a
	// few, so the typical kill has a tighter bound than the worst.
	typicalCommitAge = 2 * time.Second
	worstCommitAge   = 5 * time.Second
	// calm is the least time from a rebalance, which commits too, to the next
	// kill. It exceeds typicalCommitAge, so only periodic commits can meet that.
	calm = 3 * time.Second
)

// stored is the position that the broker held for a group at some moment.
type stored struct {
	at      time.Time
	ledgers map[int32]*ack.Ledger
}

func readStored(t *testing.T, admin sarama.ClusterAdmin, rig *demo.Rig) stored {
	t.Helper()
	s := stored{at: time.Now(), ledgers: map[int32]*ack.Ledger{}}
	response, err := admin.ListConsumerGroupOffsets(rig.Group, nil)
	must(t, err)
	for partition, block := range response.Blocks[rig.Topic] {
		if block.Err != sarama.ErrNoError {
			t.Fatalf("the position of partition %d: %v", partition, block.Err)
		}
		if block.Offset >= 0 {
			s.ledgers[partition] = ack.Resume(ack.ParsePosition(block.Offset, block.Metadata))
		}
	}
	return s
}

func (s stored) settled(h drill.Entry) bool {
	ledger := s.ledgers[h.Partition]
	return ledger != nil && ledger.NextUnsettled(h.Offset) != h.Offset
}

// age is how long the worker's oldest success had been waiting for a commit.
func (s stored) age(worker string, record []drill.Entry) (age time.Duration) {
	for _, h := range record {
		if h.Worker == worker && !s.settled(h) {
			age = max(age, s.at.Sub(h.At))
		}
	}
	return age
}

func TestKillsLoseNothingAndRepeatOnlyWorkSinceTheLastCommit(t *testing.T) {
	ctx := t.Context()
	rig, admin := newRig(t, demo.Config{SessionTimeout: sessionTimeout}), newAdmin(t)
	beforeKill := map[string]stored{} // by worker
	for _, size := range waves(3) {
		// The jitter spreads the kills over the commit interval.
		must(t, rig.Work(ctx, calm+rand.N(time.Second)))
		position := readStored(t, admin, rig)
		stops, err := rig.Stop(ctx, fleet.Kill, rig.Workers()[:size]...)
		must(t, err)
		for _, s := range stops {
			beforeKill[s.Worker] = position
		}
		_, err = rig.Launch(size)
		must(t, err)
	}
	result := finish(t, rig)
	if result.Tally.Repeated == 0 {
		t.Error("no kill caught uncommitted work, so the run proves too little")
	}

	previous := map[int]drill.Entry{}
	for _, h := range result.Record {
		if earlier, repeated := previous[h.ID]; repeated {
			switch position, killed := beforeKill[earlier.Worker]; {
			case !killed || earlier.Worker == h.Worker:
				t.Fatalf("%+v repeats %+v, with no kill between them", h, earlier)
			case position.settled(earlier):
				t.Fatalf("%+v repeats %+v, which was committed before the kill", h, earlier)
			}
		}
		previous[h.ID] = h
	}

	var ages []time.Duration
	for worker, position := range beforeKill {
		ages = append(ages, position.age(worker, result.Record))
	}
	median, oldest := spread(ages)
	t.Logf("%d kills; age of the oldest uncommitted success: median %v, worst %v", len(ages), median, oldest)
	if median > typicalCommitAge || oldest > worstCommitAge {
		t.Errorf("the stored positions were stale; want a median within %v and the worst within %v", typicalCommitAge, worstCommitAge)
	}
}
