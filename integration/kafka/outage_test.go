package kafka_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

func freeze(t *testing.T) {
	must(t, server.Freeze(t.Context()))
	t.Cleanup(func() { must(t, server.Thaw(context.Background())) })
}

func TestStopEndsOnTimeWithFrozenBroker(t *testing.T) {
	f := newFixture(t, 1, nil)
	f.fill(0, 50)
	var started journal
	m := f.newMember(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
		_ = started.handle(ctx, m)
		if <-lifecycle.Draining(ctx); m.Offset < 3 {
			return nil
		}
		return ack.DeadLetter(errors.New("poison"))
	}})
	stop := m.runWithLaterPhases()
	started.await(t, 50)
	freeze(t)
	wantError(t, stop(), "interrupted "+f.name+"/0@3", "not committed", "did not leave the group")
}

func TestPublisherClosesWithFrozenBroker(t *testing.T) {
	f := newFixture(t, 1, nil)
	var net network
	var publisher consumer.PublishCloser
	awaitExit := traced(t, func() {
		var err error
		publisher, err = tuned(f.broker, net.carry).NewPublisher(t.Context())
		must(t, err)
	})
	must(t, publisher.Publish(t.Context(), numbered(f.name, 0, 1)...))
	freeze(t)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := publisher.Publish(ctx, numbered(f.name, 1, 2)...); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	unbounded := make(chan error, 1)
	go func() { unbounded <- publisher.Publish(t.Context(), numbered(f.name, 2, 500)...) }()
	time.Sleep(100 * time.Millisecond)
	closeErr, err := publisher.Close(), receive(t, "Publish to return", unbounded)
	wantError(t, err, "the publisher is closed")
	if strings.Contains(err.Error(), f.name) { // else Close came first
		wantError(t, closeErr, "unconfirmed")
	}
	awaitExit()
	wantEqual(t, "the number of open sockets", net.open.Load(), 0)
}

func TestBrokerRestartUnderLoadLosesNothing(t *testing.T) {
	f := newFixture(t, 4, nil)
	var done journal
	topic := consumer.Topic{Handler: done.handle}
	a, b := f.start(topic), f.start(topic)
	a.awaitOwning(2)
	b.awaitOwning(2)

	publisher := newPublisher(t, f.broker)
	const step = 100
	var sent int
	var sender sync.WaitGroup
	restarted := make(chan struct{})
	sender.Go(func() {
		// It goes on until a call that began after the restart has succeeded.
		for last := false; !last && t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			select {
			case <-restarted:
				last = true
			default:
			}
			if err := publisher.Publish(t.Context(), numbered(f.name, sent, sent+step)...); err != nil {
				t.Log(err)
				last = false
				continue
			}
			sent += step
		}
	})
	done.await(t, 5*step)
	must(t, server.Restart(t.Context()))
	began := time.Now()
	close(restarted)
	finished := make(chan struct{})
	go func() { sender.Wait(); close(finished) }()
	receive(t, "the publisher to work again", finished)
	t.Logf("the publisher worked again %v after the restart", time.Since(began))

	// Repeats are allowed: of a failed Publish, and after an outage that outlasts the session.
	eventually(t, "every message", func() bool {
		seen := map[int]bool{}
		for _, m := range done.all() {
			seen[numberOf(m)] = true
		}
		return len(seen) == sent
	})
	t.Logf("%d sent, %d handled, %v after the restart", sent, done.count(), time.Since(began))
	a.awaitOwning(2)
	b.awaitOwning(2)
	must(t, a.stop())
	must(t, b.stop())
}

func numbered(topic string, from, to int) (messages []consumer.Message) {
	for n := from; n < to; n++ {
		messages = append(messages, consumer.Message{Topic: topic, Key: []byte(strconv.Itoa(n % 24)), Value: []byte(strconv.Itoa(n))})
	}
	return messages
}
