package rocketmq_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

var errBusy = errors.New("busy")

func alwaysFail(context.Context, *consumer.Message) error { return errBusy }

func failOnce(_ context.Context, m *consumer.Message) error {
	if m.Attempt == 1 {
		return errBusy
	}
	return nil
}

func TestOrderedMessageIsRetriedInPlaceAfterAnErrorAndAPanic(t *testing.T) {
	f := newFixture(t, cluster)
	topic := f.topic(1)
	f.publish(text(topic, "m1"), text(topic, "m2"))
	var seen journal
	proceed := make(chan struct{})
	m := f.start(consumer.Topic{Name: topic, Ordering: consumer.OrderByPartition, Handler: seen.then(func(ctx context.Context, m *consumer.Message) error {
		switch {
		case string(m.Value) == "m2":
		case m.Attempt == 1:
			return errBusy
		case m.Attempt == 2:
			panic("broken")
		default:
			select {
			case <-proceed:
			case <-lifecycle.Draining(ctx):
			}
		}
		return nil
	})})
	f.await(&seen, 3) // the back-offs have outlasted several commit intervals
	if n := f.committed(topic); n != 0 {
		t.Errorf("the offset is %d while the first message is unsettled", n)
	}
	close(proceed)
	all := f.await(&seen, 4)
	m.stop()
	if got := seen.values(); !slices.Equal(got, []string{"m1", "m1", "m1", "m2"}) || all[2].Partition != 0 || f.committed(topic) != 2 {
		t.Errorf("ran %q, the third in partition %d, and committed %d", got, all[2].Partition, f.committed(topic))
	}
}

func TestUnorderedNackGoesThroughTheRetryQueueToTheGroupsDeadLetters(t *testing.T) {
	f := newFixture(t, cluster)
	topic := f.topic(1)
	poison := text(topic, "poison", "trace", "t-1")
	poison.Key = []byte("k")
	f.publish(poison)
	var seen journal
	m := f.start(consumer.Topic{Name: topic, Ordering: consumer.OrderNone, Retry: consumer.Retry{Attempts: 3}, Handler: seen.then(alwaysFail)})
	for i, got := range f.await(&seen, 3) {
		if got.Attempt != i+1 || got.Topic != topic || (got.Partition < 0) != (i > 0) || string(got.Key) != "k" || string(got.Header("trace")) != "t-1" {
			t.Errorf("run %d got %+v", i+1, got)
		}
	}
	letter := f.await(f.watch("%DLQ%"+f.group), 1)[0]
	for name, want := range map[string]string{
		"trace": "t-1", consumer.HeaderOriginTopic: topic, consumer.HeaderGroup: f.group, consumer.HeaderAttempts: "3", consumer.HeaderError: "busy",
	} {
		if got := string(letter.Header(name)); got != want {
			t.Errorf("the dead letter's %s is %q, want %q", name, got, want)
		}
	}
	if string(letter.Key) != "k" || string(letter.Value) != "poison" {
		t.Errorf("the dead letter is %+v", letter)
	}
	m.stop()
	if own, retries := f.committed(topic), f.committed("%RETRY%"+f.group); own != 1 || retries != 2 {
		t.Errorf("committed %d of the topic and %d of the retry queue", own, retries)
	}
}

func TestRetriesOfSeveralTopicsAreHandedOverWithoutRepeats(t *testing.T) {
	f := newFixture(t, cluster)
	const each = 60
	var seen, retried journal
	var topics []consumer.Topic
	var want []string
	for range 2 {
		name := f.topic(2)
		f.publish(numbered(name, 0, each)...)
		for i := range each {
			want = append(want, fmt.Sprint(name, " ", i, " ", 1), fmt.Sprint(name, " ", i, " ", 2))
		}
		topics = append(topics, consumer.Topic{Name: name, Ordering: consumer.OrderNone, Concurrency: 2, MaxOutage: consumer.NoBreaker, Handler: seen.then(func(ctx context.Context, m *consumer.Message) error {
			if m.Topic != name {
				t.Errorf("the handler of %s got a message of %s", name, m.Topic)
			}
			if m.Partition < 0 {
				_ = retried.handle(ctx, m)
			}
			time.Sleep(30 * time.Millisecond)
			return failOnce(ctx, m)
		})})
	}
	current := f.start(topics...)
	for _, progress := range []int{10, 40, 70} {
		f.await(&retried, progress)
		next := f.start(topics...)
		current.stop()
		current = next
	}
	f.await(&retried, 2*each)
	current.stop()
	var got []string
	for _, m := range seen.all() {
		got = append(got, fmt.Sprint(m.Topic, " ", string(m.Value), " ", m.Attempt))
	}
	f.same(got, want)
	if n := f.committed("%RETRY%" + f.group); n != 2*each {
		t.Errorf("the retry queue is committed at %d", n)
	}
}

func TestDeadLettersGoToTheConfiguredTopic(t *testing.T) {
	f := newFixture(t, cluster)
	topic, letters := f.topic(1), f.topic(2)
	f.publish(text(topic, "poison"))
	f.start(consumer.Topic{Name: topic, DeadLetterTopic: letters, Handler: func(context.Context, *consumer.Message) error { return ack.DeadLetter(errBusy) }})
	if letter := f.await(f.watch(letters), 1)[0]; string(letter.Value) != "poison" || string(letter.Header(consumer.HeaderOriginOffset)) != "0" {
		t.Errorf("the dead letter is %+v", letter)
	}
}
