package rocketmq_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestStopFinishesAndCommitsWhatRunsAndStartsNothingMore(t *testing.T) {
	t.Parallel()
	const running, total = 20, 60
	for ordering, queues := range map[consumer.Ordering]int{consumer.OrderByKey: 4, consumer.OrderByPartition: running, consumer.OrderNone: 4} {
		t.Run(string(ordering), func(t *testing.T) {
			f := newFixture(t, cluster)
			topic := f.topic(queues)
			messages := numbered(topic, 0, total)
			if ordering == consumer.OrderByKey {
				for i := range messages {
					messages[i].Key = messages[i].Value
				}
			}
			f.publish(messages...)

			var started, finished, rest journal
			old := f.start(consumer.Topic{Name: topic, Ordering: ordering, Concurrency: running, Handler: started.then(func(ctx context.Context, m *consumer.Message) error {
				<-lifecycle.Draining(ctx)
				time.Sleep(time.Second)
				_ = finished.handle(ctx, m)
				return ctx.Err()
			})})
			f.await(&started, running)
			old.stop()
			if s, d, c := len(started.all()), len(finished.all()), f.committed(topic); s != running || d != running || c != running {
				t.Fatalf("%d started, %d finished and %d committed; want %d of each", s, d, c, running)
			}

			replacement := f.start(consumer.Topic{Name: topic, Ordering: ordering, Handler: rest.handle})
			f.await(&rest, total-running)
			replacement.stop()
			f.same(slices.Concat(finished.values(), rest.values()), numbers(0, total))
		})
	}
}

func TestStoppingOneConsumerLeavesTheRestOfTheProcessWorking(t *testing.T) {
	f := newFixture(t, cluster)
	orders, payments, receipts := f.topic(2), f.topic(2), f.topic(2)
	publisher, forwarded := f.publisher(), f.watch(receipts)
	forward := func(ctx context.Context, m *consumer.Message) error {
		if string(m.Value) == "last" {
			<-lifecycle.Draining(ctx)
		}
		return publisher.Publish(ctx, text(receipts, string(m.Value)))
	}
	first := f.start(consumer.Topic{Name: orders, Handler: forward})
	f.group = unique("group")
	var paid journal
	second := f.start(consumer.Topic{Name: payments, Handler: paid.then(forward)})
	f.publish(text(orders, "order"), text(payments, "before"))
	f.expect(forwarded, "order", "before")

	first.stop()
	f.publish(text(payments, "after"), text(payments, "last"))
	f.expect(&paid, "before", "after", "last")
	second.stop()
	f.must(publisher.Publish(t.Context(), text(receipts, "alone")))
	f.expect(forwarded, "order", "before", "after", "last", "alone")
}

func TestStopWithASilentBrokerEndsAndNamesWhatItLeft(t *testing.T) {
	f := newFixture(t, cluster)
	topic, broker := f.topic(1), f.newProxy(cluster.Brokers[0], nil)
	f.publish(text(topic, "finishes"), text(topic, "stuck"))
	f.broker.NameServers = []string{f.newProxy(cluster.Addr, broker).addr}
	var started journal
	c := f.consumer(consumer.Topic{Name: topic, Handler: started.then(func(ctx context.Context, m *consumer.Message) error {
		if <-lifecycle.Draining(ctx); string(m.Value) == "stuck" {
			<-t.Context().Done()
		}
		return nil
	})})
	f.must(c.Start(t.Context(), func(err error) { t.Error(err) }))
	f.await(&started, 2)

	broker.frozen.Store(true)
	budget, release := lifecycle.NewBudget(3 * time.Second)
	defer release()
	summary, err := c.Stop(budget)
	if len(summary.Abandoned) != 1 || summary.Abandoned[0].Offset != 1 || len(summary.Uncommitted) != 1 || summary.Committed || err == nil {
		t.Errorf("got %+v, %v", summary, err)
	}
	if n := f.committed(topic); n > 1 {
		t.Errorf("committed %d, past the stuck message", n)
	}
}

func TestAttemptsCountedInPlaceStartAgainAtAHandover(t *testing.T) {
	f := newFixture(t, cluster)
	var first, second journal
	topic := consumer.Topic{Name: f.topic(1), Retry: consumer.Retry{Attempts: 1000, Backoff: 10 * time.Millisecond}, Handler: first.then(alwaysFail)}
	f.publish(consumer.Message{Topic: topic.Name, Key: []byte("k"), Value: []byte("failing")})
	old := f.start(topic)
	f.await(&first, 2)
	old.stop()
	topic.Handler = second.handle
	f.start(topic)
	if before, after := first.all()[1].Attempt, f.await(&second, 1)[0].Attempt; before != 2 || after != 1 {
		t.Errorf("attempt %d was followed by %d", before, after)
	}
}
