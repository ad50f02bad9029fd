package kafka_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

func (f *fixture) startStatic(id string, handler consumer.Handler) *member {
	f.tune(func(c *sarama.Config) {
		c.Consumer.Group.InstanceId, c.Consumer.Group.Session.Timeout = id, 2*patience
	})
	return f.start(consumer.Topic{Handler: handler})
}

func TestStaticMemberKeepsItsPartitionsOverARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 4, nil)
	var done journal
	a := f.startStatic("a", done.handle)
	a.awaitOwning(4)
	b := f.startStatic("b", done.handle)
	b.awaitOwning(2)
	f.fill(0, 100)
	done.await(t, 100)
	before, rebalances := fmt.Sprint(a.owned()), strings.Count(b.logs.String(), "rebalanced")

	must(t, a.stop())
	f.fill(100, 200)
	a = f.startStatic("a", done.handle)
	done.await(t, 200)
	wantEqual(t, "the restarted member's partitions", fmt.Sprint(a.owned()), before)
	wantEqual(t, "the peer's number of rebalances", strings.Count(b.logs.String(), "rebalanced"), rebalances)
	done.wantOnceInOrder(t, 200)
}

func TestDuplicateInstanceIDIsFatal(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	older := f.startStatic("twin", new(journal).handle)
	older.awaitOwning(1)
	newer := f.startStatic("twin", new(journal).handle)
	wantError(t, older.result(), `InstanceId "twin"`)
	newer.awaitOwning(1)
	must(t, newer.stop())
}

// The broker does not tell a restarted static member that it leads the group.
func TestRestartedStaticLeaderFindsAddedPartitions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	f.tune(refreshOften)
	m := f.startStatic("a", new(journal).handle)
	m.awaitOwning(1)
	must(t, m.stop())
	f.grow(2)
	f.startStatic("a", new(journal).handle).awaitOwning(2)
}

// A revoked partition goes to its new owner only at the old one's next join, which a restart skips.
func TestStaticRestartDuringARevokeStrandsNoPartition(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2, nil)
	f.tune(refreshOften)
	f.fill(0, 2)
	var started, revoked journal
	finish := make(chan struct{})
	a := f.startStatic("a", func(ctx context.Context, m *consumer.Message) error {
		_ = started.handle(ctx, m)
		<-lifecycle.Draining(ctx)
		_ = revoked.handle(ctx, m)
		select {
		case <-finish:
		case <-t.Context().Done():
		}
		return nil
	})
	started.await(t, 2)
	f.tune(func(c *sarama.Config) { c.Metadata.RefreshFrequency = 2 * patience })
	b := f.startStatic("b", started.handle)
	revoked.await(t, 1)
	a.network.hold(joinRequest)
	close(finish)
	must(t, a.stop())

	f.tune(refreshOften)
	f.startStatic("a", started.handle).awaitOwning(1)
	b.awaitOwning(1)
	started.wantOnceInOrder(t, 2)
}
