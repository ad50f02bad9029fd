package kafka_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLeaderMovesRepeatNothing(t *testing.T) {
	f := newFixture(t, 3)
	_, stop := f.start(patience, f.record)
	for round := range 5 {
		for partition := range int32(3) {
			must(t, f.MoveTopicPartition(topic, partition, (f.LeaderFor(topic, partition)+1)%3))
		}
		f.publish(200*round, 200*round+200)
		f.await(200*round + 100)
	}
	f.await(1000)
	must(t, stop())
	f.wantOnceInOrder(1000)
}

func TestCoordinatorMovesKeepTheMembership(t *testing.T) {
	f := newFixture(t, 2)
	stop := f.finishInDrain(patience)
	generation := f.GroupInfo(group).Epoch
	move := func() int32 {
		for old := f.CoordinatorFor(group); old == f.CoordinatorFor(group); {
			f.RehashCoordinators()
		}
		return f.CoordinatorFor(group)
	}
	for range 2 {
		f.awaitHits(f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Nodes: []int32{move()}, Observe: true, Count: -1}), 2)
	}
	if now := f.GroupInfo(group).Epoch; now != generation {
		t.Errorf("the group went from generation %d to %d", generation, now)
	}
	move()
	must(t, stop())
	if _, committed := f.stored(); committed != keys {
		t.Errorf("%d of %d records are committed", committed, keys)
	}
}

func TestStopDoesNotSitOutAQuotasThrottle(t *testing.T) {
	f := newFixture(t, 1)
	var throttled atomic.Bool
	f.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		response := r.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = int32(time.Hour.Milliseconds())
		throttled.Store(true)
		return response, nil, true
	})
	_, stop := f.start(patience, f.record)
	eventually(t, "the throttle", throttled.Load)
	f.awaitHits(f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Observe: true, Count: -1}), 2)
	must(t, stop())
}

func TestPersistentErrorsAreRetriedSlowly(t *testing.T) {
	for name, fault := range map[string]kfake.Fault{
		"join":         {Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorLoadInProgress},
		"early rejoin": {Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.RebalanceInProgress},
		"offset fetch": {Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.CoordinatorLoadInProgress},
		"fetch":        {Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition},
		"false range":  {Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.publish(0, 10)
			const failures = 8
			fault.Count = failures
			began, handle := time.Now(), f.Fault(fault)
			f.start(patience, f.record)
			f.awaitHits(handle, failures)
			if took := time.Since(began); took < 500*time.Millisecond {
				t.Errorf("%d tries took only %v", failures, took)
			}
			f.wantOnceInOrder(10)
		})
	}
}
