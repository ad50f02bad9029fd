package consumertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

// Harness gives [TestBroker] a broker to test.
type Harness struct {
	Broker    consumer.Broker
	Publisher consumer.Publisher
	// CreateTopic returns once the topic can be used.
	CreateTopic func(name string, partitions int) error
	// OffsetOnly is set for a broker whose commits have no metadata. Its drains close gaps instead of handing them over.
	OffsetOnly bool
}

// TestBroker checks that an adapter keeps the runtime's guarantees. It uses
// topics and groups with random names, and runs in real time, for a few seconds.
func TestBroker(t *testing.T, h Harness) {
	tests := map[string]func(*trial){
		"delivers every field of several topics":      deliversEveryField,
		"names a missing topic":                       namesMissingTopic,
		"repeats nothing as members come and go":      repeatsNothingAcrossHandovers,
		"counts attempts, then dead-letters":          deadLettersAfterAttempts,
		"hands over an interrupted message for free":  handsOverInterrupted,
		"resumes a partition whose window had filled": resumesFullWindow,
	}
	if h.OffsetOnly {
		tests["closes a gap before it hands over"] = closesGap
	} else {
		tests["hands over what is settled above a gap"] = handsOverAboveGap
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(&trial{t, h, uniqueName()}) })
	}
}

// trial is one test, with a group of its own.
type trial struct {
	*testing.T
	Harness
	group string
}

func uniqueName() string { return "conformance-" + strings.ToLower(rand.Text()[:10]) }

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) topic(partitions int) string {
	name := uniqueName()
	t.must(t.CreateTopic(name, partitions))
	return name
}

// publishNumbered sends the values from..to-1, under the keys that key gives them.
func (t *trial) publishNumbered(topic string, from, to int, key func(int) string) {
	var messages []consumer.Message
	for n := from; n < to; n++ {
		messages = append(messages, consumer.Message{Topic: topic, Key: []byte(key(n)), Value: []byte(strconv.Itoa(n))})
	}
	t.must(t.Publisher.Publish(t.Context(), messages...))
}

func numberOf(m *consumer.Message) int {
	n, _ := strconv.Atoi(string(m.Value))
	return n
}

// start runs a member, and returns the function that stops it.
func (t *trial) start(topics ...consumer.Topic) (c *consumer.Consumer, stop func() error) {
	c, err := consumer.New(t.Broker, consumer.Config{
		Group: t.group, Topics: topics, StopTimeout: 4 * time.Second,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
	})
	t.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- c.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	t.Cleanup(func() { _ = stop() })
	return c, stop
}

const patience = time.Minute

func (t *trial) eventually(what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// journal collects the messages that handlers have finished.
type journal struct {
	mu       sync.Mutex
	messages []*consumer.Message
}

func (j *journal) handle(_ context.Context, m *consumer.Message) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.messages = append(j.messages, m)
	return nil
}

func (j *journal) all() []*consumer.Message {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.messages)
}

func (t *trial) awaitCount(j *journal, n int) {
	t.Helper()
	t.eventually(fmt.Sprintf("%d messages", n), func() bool { return len(j.all()) >= n })
}

// checkOnceInOrder requires the numbers 0..n-1, once each, rising within each key.
func (t *trial) checkOnceInOrder(j *journal, n int) {
	t.Helper()
	seen, last := map[int]bool{}, map[string]int{}
	for _, m := range j.all() {
		number := numberOf(m)
		if seen[number] {
			t.Fatalf("message %d was repeated", number)
		}
		if number < last[string(m.Key)] {
			t.Fatalf("message %d ran after %d of the same key", number, last[string(m.Key)])
		}
		seen[number], last[string(m.Key)] = true, number
	}
	if len(seen) != n {
		t.Fatalf("%d of %d messages were handled", len(seen), n)
	}
}

func deliversEveryField(t *trial) {
	first, second := t.topic(1), t.topic(1)
	at := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	sent := []consumer.Message{
		{Topic: first, Key: []byte("k"), Value: []byte("\x00\xff"), Time: at, Headers: []consumer.Header{{Key: "h", Value: []byte("1")}, {Key: "other", Value: []byte("2")}}},
		{Topic: first, Key: []byte("k"), Time: at},
		{Topic: second, Value: []byte{}, Time: at},
	}
	t.must(t.Publisher.Publish(t.Context(), sent...))
	var firsts, seconds journal
	_, stop := t.start(consumer.Topic{Name: first, Handler: firsts.handle}, consumer.Topic{Name: second, Handler: seconds.handle})
	t.awaitCount(&firsts, 2)
	t.awaitCount(&seconds, 1)
	t.must(stop())
	for i, got := range append(firsts.all(), seconds.all()...) {
		if want := sent[i]; got.Topic != want.Topic || !samePayload(got, &want) || !got.Time.Equal(at) || got.Attempt != 1 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func samePayload(got, want *consumer.Message) bool {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	return same(got.Key, want.Key) && same(got.Value, want.Value) &&
		!slices.ContainsFunc(want.Headers, func(h consumer.Header) bool { return !same(got.Header(h.Key), h.Value) })
}

func namesMissingTopic(t *trial) {
	name := uniqueName()
	c, err := consumer.New(t.Broker, consumer.Config{Group: t.group, Topics: []consumer.Topic{{Name: name, Handler: new(journal).handle}}, Logger: slog.New(slog.DiscardHandler)})
	t.must(err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := c.Run(ctx); err == nil || !strings.Contains(err.Error(), name) {
		t.Fatalf("got %v, want an error that names %s", err, name)
	}
}

func repeatsNothingAcrossHandovers(t *trial) {
	const rounds, perRound = 5, 600
	var done journal
	topic := consumer.Topic{Name: t.topic(4), Concurrency: 16, Retry: consumer.Retry{Backoff: 20 * time.Millisecond},
		Handler: func(ctx context.Context, m *consumer.Message) error {
			time.Sleep(time.Duration(numberOf(m)%7) * time.Millisecond)
			if numberOf(m)%50 == 0 && m.Attempt == 1 {
				return errors.New("failing once")
			}
			return done.handle(ctx, m)
		}}
	_, stopOld := t.start(topic)
	for round := range rounds {
		t.publishNumbered(topic.Name, round*perRound, (round+1)*perRound, func(n int) string { return strconv.Itoa(n % 40) })
		next, stopNext := t.start(topic)
		if round%2 == 0 {
			t.eventually("a partition to move", func() bool { return len(next.Status()) > 0 })
		} else {
			t.awaitCount(&done, round*perRound+perRound/4)
		}
		t.must(stopOld())
		stopOld = stopNext
	}
	t.awaitCount(&done, rounds*perRound)
	t.must(stopOld())
	t.checkOnceInOrder(&done, rounds*perRound)
}

func handsOverAboveGap(t *trial) {
	const total = 500
	var done journal
	var failing atomic.Bool
	failing.Store(true)
	topic := consumer.Topic{Name: t.topic(1), Handler: func(ctx context.Context, m *consumer.Message) error {
		if numberOf(m) == 3 && failing.Load() {
			return ack.Postpone(10*time.Millisecond, errors.New("not yet"))
		}
		return done.handle(ctx, m)
	}}
	t.publishNumbered(topic.Name, 0, total, func(n int) string { return strconv.Itoa(n % 100) })
	for range 2 { // the second owner has nothing to do but carry the gaps forward
		c, stop := t.start(topic)
		t.eventually("the partition", func() bool { return len(c.Status()) > 0 })
		t.awaitCount(&done, total-total/100)
		t.must(stop())
	}
	failing.Store(false)
	_, stop := t.start(topic)
	t.awaitCount(&done, total)
	t.must(stop())
	t.checkOnceInOrder(&done, total)
}

func closesGap(t *trial) {
	const total = 200
	var done journal
	topic := consumer.Topic{Name: t.topic(1), Handler: func(ctx context.Context, m *consumer.Message) error {
		if numberOf(m) == 3 && m.Attempt == 1 {
			return ack.RetryAfter(time.Hour, errors.New("not yet"))
		}
		return done.handle(ctx, m)
	}}
	key := func(n int) string { return strconv.Itoa(n % 100) }
	t.publishNumbered(topic.Name, 0, total/2, key)
	t.publishNumbered(topic.Name, total/2, total, key)
	t.publishNumbered(topic.Name, total, total+1, key)
	_, stop := t.start(topic)
	t.awaitCount(&done, total-1)
	t.must(stop())
	t.checkOnceInOrder(&done, total+1)
	t.publishNumbered(topic.Name, total+1, total+2, key)
	_, stop = t.start(topic)
	t.awaitCount(&done, total+2)
	t.must(stop())
	t.checkOnceInOrder(&done, total+2)
}

func deadLettersAfterAttempts(t *trial) {
	var attempts, letters journal
	topic := consumer.Topic{Name: t.topic(1), DeadLetterTopic: uniqueName(), Retry: consumer.Retry{Attempts: 3, Backoff: time.Millisecond},
		Handler: func(ctx context.Context, m *consumer.Message) error {
			_ = attempts.handle(ctx, m)
			if !t.OffsetOnly {
				<-lifecycle.Draining(ctx) // so that each owner makes exactly one attempt
			}
			return errors.New("poison")
		}}
	sent := consumer.Message{Topic: topic.Name, Key: []byte("k"), Headers: []consumer.Header{{Key: "h", Value: []byte("1")}}}
	t.must(t.Publisher.Publish(t.Context(), sent))
	for attempt := map[bool]int{false: 1, true: 3}[t.OffsetOnly]; attempt <= 3; attempt++ {
		_, stop := t.start(topic)
		t.awaitCount(&attempts, attempt)
		t.must(stop())
		if got := attempts.all()[attempt-1].Attempt; got != attempt {
			t.Fatalf("run %d was attempt %d", attempt, got)
		}
	}
	_, stop := t.start(consumer.Topic{Name: topic.DeadLetterTopic, Handler: letters.handle})
	t.awaitCount(&letters, 1)
	t.must(stop())
	letter := letters.all()[0]
	if !samePayload(letter, &sent) {
		t.Errorf("dead letter %+v differs from %+v", letter, sent)
	}
	for header, want := range map[string]string{
		consumer.HeaderOriginTopic: topic.Name, consumer.HeaderOriginOffset: "0", consumer.HeaderGroup: t.group,
		consumer.HeaderAttempts: "3", consumer.HeaderError: "poison",
	} {
		if got := string(letter.Header(header)); got != want {
			t.Errorf("%s is %q, want %q", header, got, want)
		}
	}
}

func handsOverInterrupted(t *trial) {
	var started, done journal
	topic := consumer.Topic{Name: t.topic(1), Retry: consumer.Retry{Attempts: 1}, Handler: func(ctx context.Context, m *consumer.Message) error {
		_ = started.handle(ctx, m)
		<-ctx.Done()
		return context.Cause(ctx)
	}}
	t.publishNumbered(topic.Name, 0, 1, strconv.Itoa)
	_, stop := t.start(topic)
	t.awaitCount(&started, 1)
	if err := stop(); err == nil || !strings.Contains(err.Error(), "interrupted "+topic.Name+"/0@0") {
		t.Fatalf("got %v, want an error that names the interrupted message", err)
	}
	topic.Handler = done.handle
	_, stop = t.start(topic)
	t.awaitCount(&done, 1)
	t.must(stop())
	if got := done.all()[0].Attempt; got != 1 {
		t.Errorf("the next owner made attempt %d, want 1", got)
	}
}

func resumesFullWindow(t *trial) {
	var done journal
	release := make(chan struct{})
	topic := consumer.Topic{Name: t.topic(1), Buffer: consumer.Buffer{Messages: 10}, Handler: func(ctx context.Context, m *consumer.Message) error {
		select {
		case <-release:
			return done.handle(ctx, m)
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
	oneKey := func(int) string { return "stuck" }
	t.publishNumbered(topic.Name, 0, 20, oneKey)
	c, stop := t.start(topic)
	t.eventually("the pause", func() bool {
		s := c.Status()
		return slices.ContainsFunc(s, func(s consumer.PartitionStatus) bool { return s.Blocked != nil && string(s.Blocked.Key) == "stuck" })
	})
	t.publishNumbered(topic.Name, 20, 2000, oneKey)
	close(release)
	t.awaitCount(&done, 2000)
	t.must(stop())
	t.checkOnceInOrder(&done, 2000)
}
