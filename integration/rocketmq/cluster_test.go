package rocketmq_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func TestNamespaceIsOnTheBrokerAndHiddenFromHandlers(t *testing.T) {
	f := newFixture(t, cluster)
	topic := f.topic(1)
	f.publish(text(topic, "outside"))
	f.must(cluster.CreateTopic("shop%"+topic, 1))
	f.broker.Namespace = "shop"
	f.publish(text(topic, "inside"))
	var seen journal
	m := f.start(consumer.Topic{Name: topic, Retry: consumer.Retry{Attempts: 2}, Handler: seen.then(alwaysFail)})
	f.expect(&seen, "inside", "inside")
	m.stop()
	if all := seen.all(); all[0].Topic != topic || all[1].Topic != topic || all[1].Partition >= 0 {
		t.Errorf("got %+v and %+v", all[0], all[1])
	}
	f.broker.Namespace, f.group = "", "shop%"+f.group
	f.expect(f.watch("%DLQ%"+f.group), "inside")
	if n := f.committed("shop%" + topic); n != 1 {
		t.Errorf("committed %d", n)
	}
}

func TestNameServerMayBeAHostName(t *testing.T) {
	f := newFixture(t, cluster)
	f.broker.NameServers = []string{strings.Replace(cluster.Addr, "127.0.0.1", "localhost", 1)}
	topic := f.topic(1)
	f.publish(text(topic, "found"))
	f.expect(f.watch(topic), "found")
}

func TestTwoBrokersWithACLDeliverRetryAndDeadLetter(t *testing.T) {
	f := newFixture(t, guarded)
	topic := f.topic(2)
	f.publish(numbered(topic, 0, 8)...)
	var seen journal
	m := f.start(consumer.Topic{Name: topic, Retry: consumer.Retry{Attempts: 2}, Handler: seen.then(alwaysFail)})
	f.expect(&seen, slices.Repeat(numbers(0, 8), 2)...)
	m.stop()
	var partitions []int32
	for _, m := range seen.all() {
		partitions = append(partitions, m.Partition)
	}
	if slices.Sort(partitions); !slices.Equal(slices.Compact(partitions), []int32{-1001, -1, 0, 1, 1000, 1001}) {
		t.Errorf("the partitions are %d", partitions)
	}
	if own, retries := f.committed(topic), f.committed("%RETRY%"+f.group); own != 8 || retries != 8 {
		t.Errorf("committed %d of the topic and %d of the retry queues", own, retries)
	}
	f.expect(f.watch("%DLQ%"+f.group), numbers(0, 8)...)
}

// The client's own look-up comes 10 ms after its start, and then every 30 s.
func TestAddedQueuesAreTakenBeforeTheClientLooksAgain(t *testing.T) {
	f := newFixture(t, cluster)
	topic, began := f.topic(1), time.Now()
	m := f.start(consumer.Topic{Name: topic, Handler: new(journal).handle})
	f.eventually("the first queue", func() bool { return len(m.queues()) == 1 })
	time.Sleep(2 * time.Second) // past the look-ups for the retry topic
	f.must(cluster.CreateTopic(topic, 3))
	f.eventually("the added queues", func() bool { return len(m.queues()) == 3 })
	if took := time.Since(began); took > 29*time.Second {
		t.Errorf("they were taken after %v", took)
	}
}

func TestPublisherDoesNotRememberThatATopicWasUnwritable(t *testing.T) {
	f := newFixture(t, cluster)
	topic, publisher := f.topic(1), f.publisher()
	f.must(cluster.SetWritable(topic, 1, false))
	if publisher.Publish(t.Context(), text(topic, "refused")) == nil {
		t.Fatal("the topic is still writable")
	}
	f.must(cluster.SetWritable(topic, 1, true))
	f.must(publisher.Publish(t.Context(), text(topic, "taken")))
}

func TestPublisherFinishesItsWritesBeforeItCloses(t *testing.T) {
	f := newFixture(t, cluster)
	topic, broker := f.topic(1), f.newProxy(cluster.Brokers[0], nil)
	seen := f.watch(topic)
	f.broker.NameServers = []string{f.newProxy(cluster.Addr, broker).addr}
	publisher, published := f.publisher(), make(chan error, 1)
	broker.frozen.Store(true)
	go func() { published <- publisher.Publish(t.Context(), text(topic, "unconfirmed")) }()
	f.expect(seen, "unconfirmed")
	time.AfterFunc(100*time.Millisecond, func() { broker.frozen.Store(false) })
	f.must(publisher.Close())
	f.must(<-published)
	if err := publisher.Publish(t.Context(), text(topic, "late")); err == nil || !strings.Contains(err.Error(), "the publisher is closed") {
		t.Errorf("after Close got %v", err)
	}
}

func TestPublisherClosesWhileItsBrokerRefusesConnections(t *testing.T) {
	f := newFixture(t, cluster)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	topic, broker := f.topic(1), &proxy{addr: l.Addr().String(), target: cluster.Brokers[0]}
	f.broker.NameServers = []string{f.newProxy(cluster.Addr, broker).addr}
	publisher, err := f.broker.NewPublisher(t.Context())
	f.must(err)
	published := make(chan error, 1)
	go func() { published <- publisher.Publish(t.Context(), text(topic, "unconfirmed")) }()
	first, err := l.Accept()
	f.must(err)
	f.must(errors.Join(l.Close(), first.Close()))
	if closeErr, err := publisher.Close(), <-published; closeErr == nil || !errors.Is(err, context.Canceled) {
		t.Errorf("Close returned %v, and Publish was not interrupted: %v", closeErr, err)
	}
}
