package kafka_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func TestPublisherKeepsNullAndEmptyApart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	for offset, b := range [][]byte{nil, {}} {
		must(t, newPublisher(t, f.broker).Publish(t.Context(), consumer.Message{Topic: f.name, Key: b, Value: b, Headers: []consumer.Header{{Key: "h", Value: b}}}))
		stored := f.read(f.name, int64(offset))
		wantEqual(t, "which of key, value and header are null", [3]bool{stored.Key == nil, stored.Value == nil, stored.Headers[0].Value == nil}, [3]bool{b == nil, b == nil, b == nil})
	}
	var done journal
	f.start(consumer.Topic{Handler: done.handle})
	done.await(t, 2)
	for _, m := range done.all() {
		null := m.Offset == 0
		wantEqual(t, "which of them a handler sees as nil", [3]bool{m.Key == nil, m.Value == nil, m.Headers[0].Value == nil}, [3]bool{null, null, null})
	}
}

func TestPublisherPartitionsAsJavaDoes(t *testing.T) {
	t.Parallel()
	const partitions = 7
	f := newFixture(t, partitions, nil)
	// What the Java client's Utils.murmur2 returns for these keys.
	hashes := map[string]int32{
		"": 275646681, "21": -973932308, "foobar": -790332482, "abc": 479470107,
		"a-little-bit-long-string": -985981536, "a-little-bit-longer-string": -1486304829,
	}
	publisher := newPublisher(t, f.broker)
	for key := range hashes {
		must(t, publisher.Publish(t.Context(), consumer.Message{Topic: f.name, Key: []byte(key)}))
	}
	var done journal
	f.start(consumer.Topic{Handler: done.handle})
	done.await(t, len(hashes))
	for _, m := range done.all() {
		wantEqual(t, "the partition of key "+string(m.Key), m.Partition, hashes[string(m.Key)]&0x7fffffff%partitions)
	}
}

func TestPublisherNamesAnUnknownTopicUntilItExists(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	publisher, topic := newPublisher(t, f.broker), uniqueName()
	began := time.Now()
	for range 5 {
		wantError(t, publisher.Publish(t.Context(), numbered(topic, 0, 100)...), topic, "does not exist")
	}
	t.Logf("five calls failed in %v", time.Since(began))
	must(t, server.CreateTopic(topic, 1, nil))
	must(t, publisher.Publish(t.Context(), numbered(topic, 0, 100)...))
	wantEqual(t, "the number of records", f.end(topic), 100)
}

func TestPublisherWorksAfterARefusedRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, map[string]string{"max.message.bytes": "10000"})
	publisher := newPublisher(t, f.broker)
	for round, size := range []int{20_000, 2 << 20, 20_000, 20_000, 20_000} {
		must(t, publisher.Publish(t.Context(), numbered(f.name, round, round+1)...))
		err := publisher.Publish(t.Context(), consumer.Message{Topic: f.name, Value: noise(size)})
		if wantError(t, err, f.name); !errors.Is(err, consumer.ErrTooLarge) {
			t.Error("the error does not match ErrTooLarge")
		}
	}
	must(t, publisher.Publish(t.Context(), numbered(f.name, 5, 6)...))
	wantEqual(t, "the number of records", f.end(f.name), 6)
}

func TestPublisherFitsBatchesToTheTopicsLimit(t *testing.T) {
	t.Parallel()
	const total = 5000
	f := newFixture(t, 1, map[string]string{"max.message.bytes": "5000"})
	must(t, newPublisher(t, f.broker).Publish(t.Context(), numbered(f.name, 0, total)...))
	var done journal
	f.start(consumer.Topic{Handler: done.handle})
	f.awaitCommitted(total)
	done.wantOnceInOrder(t, total)
}

func TestRefusedRecordFailsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, map[string]string{"cleanup.policy": "compact"})
	publisher := newPublisher(t, f.broker)
	var calls sync.WaitGroup
	for n := range 40 {
		calls.Go(func() {
			messages := numbered(f.name, 3*n, 3*n+3)
			keyless := n%10 == 0 // which a compacted topic refuses
			if keyless {
				messages[1].Key = nil
			}
			if err := publisher.Publish(t.Context(), messages...); (err != nil) != keyless {
				t.Errorf("call %d: got %v", n, err)
			}
		})
	}
	calls.Wait()
	wantEqual(t, "the number of records, with none that followed a refused one", f.end(f.name), 36*3+4)
}

func TestPublisherRefusesUseAfterClose(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	publisher := newPublisher(t, f.broker)
	must(t, publisher.Close())
	wantError(t, publisher.Publish(t.Context(), numbered(f.name, 0, 1)...), "the publisher is closed")
}
