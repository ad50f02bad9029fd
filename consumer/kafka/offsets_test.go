package kafka_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

var commits = []kmsg.Key{kmsg.OffsetCommit}

// finishInDrain starts a member whose handlers, on both partitions, are left for the last commit.
func (f *fixture) finishInDrain(stopTimeout time.Duration) (stop func() error) {
	f.publish(0, keys)
	c, stop := f.start(stopTimeout, func(ctx context.Context, m *consumer.Message) error {
		<-lifecycle.Draining(ctx)
		return f.record(ctx, m)
	})
	eventually(f.t, "running handlers", func() bool {
		s := c.Status()
		return len(s) == 2 && s[0].Running+s[1].Running == keys
	})
	return stop
}

func TestDelayedCommitsNeverMoveAPositionBack(t *testing.T) {
	f := newFixture(t, 4)
	var seen atomic.Int32
	f.ControlKey(kmsg.OffsetCommit.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if seen.Add(1)%2 == 0 {
			f.SleepControl(func() { time.Sleep(1200 * time.Millisecond) }) // beyond the next periodic commit
		}
		return nil, nil, false
	})
	highest := map[int32]int64{}
	f.Fault(kfake.Fault{Keys: commits, Count: -1, Observe: true, When: func(r kmsg.Request) bool {
		for _, p := range r.(*kmsg.OffsetCommitRequest).Topics[0].Partitions {
			if p.Offset < highest[p.Partition] {
				t.Errorf("partition %d went back from %d to %d", p.Partition, highest[p.Partition], p.Offset)
			}
			highest[p.Partition] = p.Offset
		}
		return true
	}})
	_, stop := f.start(patience, f.record)
	total := 0
	eventually(t, "a second delayed commit", func() bool {
		f.publish(total, total+10)
		total += 10
		return seen.Load() >= 4
	})
	f.await(total)
	must(t, stop())
	if records, committed := f.stored(); committed != records {
		t.Errorf("%d of %d records are committed", committed, records)
	}
}

func TestRefusedLastCommitIsRetried(t *testing.T) {
	f := newFixture(t, 2)
	stop := f.finishInDrain(patience)
	for _, refusal := range []*kerr.Error{kerr.CoordinatorLoadInProgress, kerr.NotCoordinator, kerr.RebalanceInProgress, kerr.IllegalGeneration} {
		f.Fault(kfake.Fault{Keys: commits, Err: refusal})
	}
	must(t, stop())
	if _, committed := f.stored(); committed != keys {
		t.Errorf("%d of %d records are committed", committed, keys)
	}
}

func TestStopNamesPartitionsWhoseCommitStaysRefused(t *testing.T) {
	f := newFixture(t, 2)
	stop := f.finishInDrain(4 * time.Second)
	f.Fault(kfake.Fault{Keys: commits, Err: kerr.CoordinatorLoadInProgress, Count: -1})
	wantError(t, stop(), "not committed", topic+"/0@", topic+"/1@", "loading")
}

func TestOffsetIsStoredWhenItsMetadataIsTooLarge(t *testing.T) {
	f := newFixture(t, 1)
	f.Fault(kfake.Fault{Keys: commits, Err: kerr.OffsetMetadataTooLarge, Count: -1, When: func(r kmsg.Request) bool {
		return slices.ContainsFunc(r.(*kmsg.OffsetCommitRequest).Topics[0].Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) bool {
			return p.Metadata != nil && *p.Metadata != ""
		})
	}})
	f.publish(0, 10)
	_, stop := f.start(patience, func(ctx context.Context, m *consumer.Message) error {
		if m.Offset == 4 {
			return ack.Postpone(time.Hour, errors.New("not now"))
		}
		return f.record(ctx, m)
	})
	f.await(9)
	wantError(t, stop(), topic+"/0@4", "offset.metadata.max.bytes")
	if _, committed := f.stored(); committed != 4 {
		t.Errorf("offset %d is committed, want 4", committed)
	}
}
