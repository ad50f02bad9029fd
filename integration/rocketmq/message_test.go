package rocketmq_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/remoting"
)

func TestKeyFunctionChoosesWhatIsOrdered(t *testing.T) {
	f := newFixture(t, cluster)
	f.broker.Key = func(m *consumer.Message) []byte { return m.Header("account") }
	topic := f.topic(1)
	f.publish(text(topic, "a1", "account", "a"), text(topic, "a2", "account", "a"), text(topic, "b1", "account", "b"))
	var done journal
	f.start(consumer.Topic{Name: topic, Retry: consumer.Retry{Attempts: 100}, Handler: func(ctx context.Context, m *consumer.Message) error {
		if string(m.Value) == "a1" && len(done.all()) == 0 {
			return errBusy
		}
		return done.handle(ctx, m)
	}})
	if first := f.await(&done, 3)[0]; string(first.Key) != "b" || !slices.Equal(done.values(), []string{"b1", "a1", "a2"}) {
		t.Errorf("finished %q, the first with key %q", done.values(), first.Key)
	}
}

func TestJavaProducersBodiesAndKeysArriveAndSurviveARetry(t *testing.T) {
	f := newFixture(t, cluster)
	topic, body := f.topic(1), strings.Repeat("body ", 2000)
	zstdWriter := func(w io.Writer) io.WriteCloser { e, _ := zstd.NewWriter(w); return e }
	zlibWriter := func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }
	lz4Writer := func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }
	for sysFlag, newWriter := range map[int]func(io.Writer) io.WriteCloser{0x001: zlibWriter, 0x101: lz4Writer, 0x201: zstdWriter, 0x301: zlibWriter} {
		var packed bytes.Buffer
		w := newWriter(&packed)
		_, _ = io.WriteString(w, body)
		f.must(w.Close())
		record := remoting.Record{Body: packed.Bytes(), SysFlag: sysFlag, Properties: "KEYS\x01a b\x02__SHARDINGKEY\x01shard\x02WAIT\x01true\x02"}
		f.must(f.admin.Send(t.Context(), cluster.Brokers[0], firstQueue(topic), record))
	}
	var seen journal
	f.start(consumer.Topic{Name: topic, Ordering: consumer.OrderNone, Handler: seen.then(failOnce)})
	for _, m := range f.await(&seen, 8) {
		if string(m.Value) != body || string(m.Key) != "shard" {
			t.Errorf("attempt %d at offset %d has %d bytes and key %q", m.Attempt, m.Offset, len(m.Value), m.Key)
		}
	}
}

func TestNullEmptyAndBinaryFieldsSurviveARetryAndADeadLetter(t *testing.T) {
	f := newFixture(t, cluster)
	topic := f.topic(1)
	samples := map[string][]byte{"null": nil, "empty": {}, "binary": {0, 1, 2, 0xff}, "nul": {0}, "space": []byte(" "), "text": []byte(" é 😀 ")}
	for name, sample := range samples {
		m := text(topic, "", "sample", name)
		m.Key, m.Value, m.Headers = sample, sample, append(m.Headers, consumer.Header{Key: "field", Value: sample})
		f.publish(m)
	}
	var seen journal
	f.start(consumer.Topic{Name: topic, Ordering: consumer.OrderNone, Retry: consumer.Retry{Attempts: 2}, Handler: seen.then(alwaysFail)})
	attempts := f.await(&seen, 2*len(samples))
	for _, m := range append(attempts, f.await(f.watch("%DLQ%"+f.group), len(samples))...) {
		want := samples[string(m.Header("sample"))]
		present := slices.ContainsFunc(m.Headers, func(h consumer.Header) bool { return h.Key == "field" })
		if !present || !reflect.DeepEqual([][]byte{m.Key, m.Value, m.Header("field")}, [][]byte{want, want, want}) {
			t.Errorf("%s in %s has key %#v, value %#v and headers %q", m.Header("sample"), m.Topic, m.Key, m.Value, m.Headers)
		}
	}
}

func TestPublisherRefusesHeadersThatWouldSteerOrAlterTheMessage(t *testing.T) {
	f := newFixture(t, cluster)
	topic, publisher := f.topic(1), f.publisher()
	for _, name := range []string{"", "DELAY", "lastcall-1-body", "lastcall-1-base64-KEYS"} {
		f.failsClearly("is reserved", func(ctx context.Context) error { return publisher.Publish(ctx, text(topic, "body", name, "1")) })
	}
}
