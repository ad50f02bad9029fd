package rocketmq_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

// clientIDs returns the group's members, as the broker lists them.
func (f *fixture) clientIDs() []string {
	f.Helper()
	const listConsumers = 38
	reply, err := f.admin.Call(f.Context(), f.cluster.Brokers[0], listConsumers, map[string]string{"consumerGroup": f.group}, nil)
	f.must(err)
	var list struct{ ConsumerIDList []string }
	f.must(json.Unmarshal(reply.Body, &list))
	return list.ConsumerIDList
}

func TestMembersWithOneAddressAndPidSplitTheQueues(t *testing.T) {
	f := newFixture(t, cluster)
	topic := f.topic(4)
	var seenA, seenB journal
	a, b := f.start(consumer.Topic{Name: topic, Handler: seenA.handle}), f.start(consumer.Topic{Name: topic, Handler: seenB.handle})
	f.eventually("one owner for each queue", func() bool {
		ofA := a.queues()
		return len(ofA) == 2 && slices.Equal(slices.Sorted(slices.Values(append(ofA, b.queues()...))), []int32{0, 1, 2, 3})
	})
	if ids := f.clientIDs(); len(ids) != 2 || ids[0] == ids[1] {
		t.Fatalf("the broker lists %q", ids)
	}
	f.publish(numbered(topic, 0, 40)...)
	f.await(&seenA, 20)
	f.await(&seenB, 20)
	f.same(slices.Concat(seenA.values(), seenB.values()), numbers(0, 40))
}

// loseQueue calls take while a handler runs, and checks that the member gives
// the message up uncommitted, and has it again after giveBack.
func loseQueue(f *fixture, topic string, take, giveBack func()) {
	f.broker.LockLease = 8 * time.Second // below the broker's is safe
	f.publish(text(topic, "held"))
	var started, lost journal
	f.start(consumer.Topic{Name: topic, Handler: started.then(func(ctx context.Context, m *consumer.Message) error {
		if len(started.all()) > 1 {
			return nil
		}
		<-ctx.Done()
		if cause := context.Cause(ctx); !errors.Is(cause, consumer.ErrPartitionLost) {
			f.Errorf("the handler was cancelled by %v", cause)
		}
		return lost.handle(ctx, m)
	})})
	f.await(&started, 1)
	take()
	f.await(&lost, 1)
	if n := f.committed(topic); n != 0 {
		f.Errorf("a lost queue was committed at %d", n)
	}
	giveBack()
	f.expect(&started, "held", "held")
	f.eventually("the commit", func() bool { return f.committed(topic) == 1 })
}

func TestLockThatIsTakenAwayCancelsHandlers(t *testing.T) {
	f := newFixture(t, cluster)
	q, addr := firstQueue(f.topic(1)), cluster.Brokers[0]
	loseQueue(f, q.Topic, func() {
		f.eventually("the lock", func() bool {
			f.must(f.admin.Unlock(t.Context(), addr, f.group, f.clientIDs()[0], q))
			granted, err := f.admin.Lock(t.Context(), addr, f.group, "other", q)
			f.must(err)
			return granted
		})
	}, func() { f.must(f.admin.Unlock(t.Context(), addr, f.group, "other", q)) })
}

func TestLockThatIsNotRenewedCancelsHandlers(t *testing.T) {
	f := newFixture(t, cluster)
	broker := f.newProxy(cluster.Brokers[0], nil)
	f.broker.NameServers = []string{f.newProxy(cluster.Addr, broker).addr}
	loseQueue(f, f.topic(1), func() { broker.frozen.Store(true) }, func() { broker.frozen.Store(false) })
}
