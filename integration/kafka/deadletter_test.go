package kafka_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

func poison(context.Context, *consumer.Message) error { return ack.DeadLetter(errors.New("poison")) }

// noise returns bytes that do not compress.
func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b)
	return b
}

func asMessage(r *sarama.ConsumerMessage) consumer.Message {
	m := consumer.Message{Key: r.Key, Value: r.Value}
	for _, h := range r.Headers {
		m.Headers = append(m.Headers, consumer.Header{Key: string(h.Key), Value: h.Value})
	}
	return m
}

func TestPoisonIsDeadLetteredHoweverOftenItChangesHands(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	f.fill(0, 1)
	var attempts journal
	topic := consumer.Topic{
		Retry: consumer.Retry{Attempts: 4, Backoff: 500 * time.Millisecond, MaxBackoff: 500 * time.Millisecond},
		Handler: func(ctx context.Context, m *consumer.Message) error {
			_ = attempts.handle(ctx, m)
			return errors.New("poison")
		},
	}
	owners := 0
	eventually(t, "the dead letter", func() bool {
		owners++
		m := f.start(topic)
		m.awaitStatus("the message", func(s consumer.PartitionStatus) bool { return s.Buffered > 0 || attempts.count() == 4 })
		time.Sleep(20 * time.Millisecond) // far less than a back-off
		must(t, m.stop())
		return f.committed() == 1
	})
	t.Logf("%d owners", owners)
	wantEqual(t, "the number of attempts", attempts.count(), 4)
	wantEqual(t, "the number of dead letters", f.end(f.deadLetterTopic()), 1)
}

func TestReplayedDeadLetterDoesNotGrow(t *testing.T) {
	t.Parallel()
	// The first letter of the large record exceeds the source's default limit, and the producer's.
	for name, value := range map[string][]byte{"near the limit": noise(1<<20 - 200), "tombstone": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 1, nil)
			huge := errors.New(strings.Repeat("é", 1<<20))
			m := f.start(consumer.Topic{Retry: consumer.Retry{Attempts: 1}, Handler: func(context.Context, *consumer.Message) error { return huge }})
			m.awaitOwning(1)
			// A replay needs room for the headers too.
			must(t, f.admin.IncrementalAlterConfig(sarama.TopicResource, f.name, map[string]sarama.IncrementalAlterConfigsEntry{
				"max.message.bytes": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("2000000")},
			}, false))
			eventually(t, "the new limit", func() bool { return f.settings(f.name)["max.message.bytes"] == "2000000" })
			publisher := newPublisher(t, tuned(f.broker, func(c *sarama.Config) { c.Producer.MaxMessageBytes = 2e6 }))

			letter := consumer.Message{Key: []byte("k"), Value: value, Headers: []consumer.Header{{Key: "own", Value: []byte("1")}}}
			for round := range int64(20) {
				letter.Topic = f.name
				must(t, publisher.Publish(t.Context(), letter))
				letter = asMessage(f.read(f.deadLetterTopic(), round))
				if string(letter.Key) != "k" || !bytes.Equal(letter.Value, value) || (letter.Value == nil) != (value == nil) {
					t.Fatalf("round %d changed the key or the value", round)
				}
				wantEqual(t, "the number of headers", len(letter.Headers), 10)
				wantEqual(t, "the message's own header", string(letter.Header("own")), "1")
				wantEqual(t, "the origin offset", string(letter.Header(consumer.HeaderOriginOffset)), "0")
				if size := len(letter.Header(consumer.HeaderError)); size == 0 || size > 1024 {
					t.Fatalf("the error header has %d bytes", size)
				}
			}
			must(t, m.stop())
			wantEqual(t, "the committed offset", f.committed(), 20)
		})
	}
}

func TestOversizedDeadLetterHoldsItsOffsetUntilTheFallbackTakesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	must(t, server.CreateTopic(f.deadLetterTopic(), 1, map[string]string{"max.message.bytes": "10000"}))
	records := f.records(0, 20, nil)
	value := noise(20_000)
	records[1].Value = sarama.ByteEncoder(value)
	must(t, f.producer.SendMessages(records))

	m := f.start(consumer.Topic{Handler: poison})
	m.awaitLog("no room for its source's largest message")
	held := m.awaitStatus("only the large letter to be left", func(s consumer.PartitionStatus) bool {
		return s.Buffered == 1 && errors.Is(s.Err, consumer.ErrTooLarge)
	})
	wantError(t, held.Err, f.deadLetterTopic())
	m.awaitLog("its offset is held")
	wantError(t, m.stop(), f.name+"/0@1")
	wantEqual(t, "the committed offset", f.committed(), 1)

	var stored journal
	m = f.start(consumer.Topic{Handler: poison, OnOversizedDeadLetter: stored.handle})
	f.awaitCommitted(20)
	must(t, m.stop())
	if stored.count() != 1 || !bytes.Equal(stored.all()[0].Value, value) {
		t.Errorf("the fallback got %d messages, want only the large one", stored.count())
	}
	wantEqual(t, "the number of dead letters", f.end(f.deadLetterTopic()), 19)
}

func TestUnconfirmedDeadLetterHoldsItsOffset(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"denied", "delayed"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 1, nil)
			var done journal
			topic := consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
				if m.Offset == 5 {
					return poison(ctx, m)
				}
				return done.handle(ctx, m)
			}}
			if f.stopTimeout = tightGrace; fault == "denied" {
				f.broker = saslBroker("PLAIN")
			}
			m := f.start(topic)
			m.awaitOwning(1)
			var heal func()
			if fault == "denied" {
				heal = f.deny(sarama.AclResourceTopic, f.deadLetterTopic(), sarama.AclOperationWrite)
			} else {
				heal = m.network.hold(produceRequest)
			}
			f.fill(0, 7)
			done.await(t, 6)
			m.awaitStatus("the blockage", func(s consumer.PartitionStatus) bool {
				return s.Committed == 5 && s.Writing == 1 && (fault == "delayed" || errors.Is(s.Err, sarama.ErrTopicAuthorizationFailed))
			})
			wantError(t, m.stop(), "interrupted "+f.name+"/0@5")
			wantEqual(t, "the committed offset", f.committed(), 5)
			wantEqual(t, "the number of dead letters", f.end(f.deadLetterTopic()), 0)

			heal()
			f.start(topic)
			f.awaitCommitted(7)
			wantEqual(t, "the dead letter", string(f.read(f.deadLetterTopic(), 0).Value), "5")
			done.wantNumbers(t, 0, 1, 2, 3, 4, 6)
		})
	}
}

func TestDeniedDeadLetterIsWrittenOnceAllowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	f.broker = saslBroker("PLAIN")
	var runs atomic.Int32
	m := f.start(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
		runs.Add(1)
		return poison(ctx, m)
	}})
	m.awaitOwning(1)
	lift := f.deny(sarama.AclResourceTopic, f.deadLetterTopic(), sarama.AclOperationAll)
	f.fill(0, 10)
	eventually(t, "repeated refusals", func() bool { return strings.Count(m.logs.String(), "its offset is held") > 10 })
	wantError(t, m.Status()[0].Err, f.deadLetterTopic(), "not authorized")
	lift()
	f.awaitCommitted(10)
	wantEqual(t, "the number of runs", runs.Load(), 10)
	wantEqual(t, "the number of dead letters", f.end(f.deadLetterTopic()), 10)
}

func (f *fixture) settings(topic string) map[string]string {
	f.t.Helper()
	results, err := f.admin.DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic}}, sarama.DescribeConfigsOptions{})
	must(f.t, err)
	settings := map[string]string{}
	for _, e := range results[0].Configs {
		settings[e.Name] = e.Value
	}
	return settings
}

func TestCreatedDeadLetterTopicKeepsEverything(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, map[string]string{"cleanup.policy": "compact", "retention.ms": "60000", "max.message.bytes": "3000000"})
	// They race to create it.
	for _, m := range []*member{f.start(consumer.Topic{Handler: poison}), f.start(consumer.Topic{Handler: poison}), f.start(consumer.Topic{Handler: poison})} {
		m.awaitOwning(1)
	}
	settings := f.settings(f.deadLetterTopic())
	for name, want := range map[string]string{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "min.insync.replicas": "1",
		"max.message.bytes": strconv.Itoa(3000000 + 16<<10),
	} {
		wantEqual(t, name, settings[name], want)
	}
}
