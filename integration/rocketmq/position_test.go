package rocketmq_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/consumer"
)

func TestBroadcastGivesEveryInstanceEveryMessage(t *testing.T) {
	f := newFixture(t, cluster)
	topic := f.topic(2)
	f.publish(numbered(topic, 0, 4)...)
	f.broker.Broadcast = true
	var first, second, newest journal
	f.start(consumer.Topic{Name: topic, Handler: first.handle})
	f.start(consumer.Topic{Name: topic, Handler: second.handle})
	f.broker.StartAtNewest = true
	late := f.start(consumer.Topic{Name: topic, Handler: newest.then(failOnce)})
	f.eventually("both queues", func() bool { return len(late.queues()) == 2 })
	f.publish(numbered(topic, 4, 6)...)
	f.expect(&newest, "4", "4", "5", "5") // its retries are its own
	f.expect(&first, numbers(0, 6)...)
	f.expect(&second, numbers(0, 6)...)
	if n := f.committed(topic); n != 0 {
		t.Errorf("committed %d", n)
	}
}

func TestStartAtNewestAppliesOnlyToTheFirstStart(t *testing.T) {
	f := newFixture(t, cluster)
	f.broker.StartAtNewest = true
	var seen journal
	topic := consumer.Topic{Name: f.topic(2), Handler: seen.handle}
	f.publish(text(topic.Name, "old"))
	first := f.start(topic)
	f.eventually("both queues", func() bool { return len(first.queues()) == 2 })
	first.stop()
	f.publish(numbered(topic.Name, 0, 4)...)
	f.start(topic)
	f.expect(&seen, numbers(0, 4)...)
}

// A broker can lose one of two commits that are a group's first, although it confirms both.
func TestOffsetTableIsMadeBeforeACommitThatMatters(t *testing.T) {
	f := newFixture(t, cluster)
	mark := firstQueue(f.topic(1))
	mark.ID += 1_000_000
	m := f.start(consumer.Topic{Name: mark.Topic, Handler: new(journal).handle})
	f.eventually("the queue", func() bool { return len(m.queues()) == 1 })
	if offset, err := f.admin.Committed(t.Context(), cluster.Brokers[0], f.group, mark); offset != 0 || err != nil {
		t.Errorf("got %d, %v", offset, err)
	}
}

func TestPositionThatTheBrokerMovesIsFollowed(t *testing.T) {
	t.Parallel()
	for name, broadcast := range map[string]bool{"clustering": false, "broadcast": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, cluster)
			f.broker.Broadcast = broadcast
			topic := f.topic(1)
			f.publish(numbered(topic, 0, 4)...)
			var seen journal
			f.start(consumer.Topic{Name: topic, Handler: seen.handle})
			f.await(&seen, 4)
			const resetOffset = 222
			_, err := f.admin.Call(t.Context(), cluster.Brokers[0], resetOffset, map[string]string{
				"topic": topic, "group": f.group, "queueId": "0", "offset": "3", "timestamp": "-1", "isForce": "true",
			}, nil)
			f.must(err)
			f.publish(text(topic, "4")) // ends the long poll
			f.expect(&seen, "0", "1", "2", "3", "3", "4")
		})
	}
}

// A broker deletes only whole files, and first looks for them a minute after its start.
func TestMessagesThatRetentionDeletedAreSkippedAndReported(t *testing.T) {
	f := newFixture(t, forgetful)
	topic := consumer.Topic{Name: f.topic(1)}
	var before, after journal
	f.publish(text(topic.Name, "read"))
	topic.Handler = before.handle
	first := f.start(topic)
	f.await(&before, 1)
	first.stop()

	const filler = 65 // MiB, which is more than one file holds
	f.publish(slices.Repeat([]consumer.Message{{Topic: topic.Name, Value: make([]byte, 1<<20)}}, filler)...)
	oldest, err := forgetful.AwaitDeletion(t.Context(), topic.Name)
	f.must(err)

	var log bytes.Buffer // the handler locks it, and it is read after the stop
	topic.Handler = after.handle
	c, err := consumer.New(f.broker, consumer.Config{Group: f.group, Topics: []consumer.Topic{topic}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	f.must(err)
	stop := f.run(c.Run)
	f.eventually("the commit", func() bool { return f.committed(topic.Name) == 1+filler })
	stop()
	if got := after.all(); got[0].Offset < oldest || int64(len(got)) != 1+filler-oldest || !strings.Contains(log.String(), fmt.Sprint("from=1 to=", oldest)) {
		t.Errorf("the oldest is %d; got %d messages, and the log:\n%s", oldest, len(got), log.String())
	}
}
