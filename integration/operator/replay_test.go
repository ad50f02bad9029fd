package operator_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/operator"
)

type listing struct {
	Letters []operator.Letter
	Errors  []operator.ErrorCount
	Total   int
}

func (f *fixture) publish(n int) {
	f.Helper()
	messages := make([]consumer.Message, n)
	for i := range messages {
		messages[i] = consumer.Message{Topic: f.topic, Key: []byte(strconv.Itoa(i % 500)), Value: []byte(strconv.Itoa(i))}
	}
	f.must(f.admin.Publish(f.Context(), messages...))
}

// failFirst dead-letters what is not a replay.
func failFirst(then consumer.Handler) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		if m.Header(consumer.HeaderReplayOf) == nil {
			return ack.DeadLetter(fmt.Errorf("order 1000%s has no account", m.Value))
		}
		return then(ctx, m)
	}
}

// settled waits until the group has committed all that its topics hold.
func (f *fixture) settled(group string) {
	f.Helper()
	f.eventually("no lag", func() bool {
		lag, err := operator.Lag(f.Context(), f.admin, group)
		return err == nil && lag.Lag == 0
	})
}

func TestKilledReplayTakesEffectOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		n := 3000
		if servers.FullSize() {
			n = 10_000
		}
		var ours, theirs runs
		f.consume(f.group, failFirst(ours.handle))
		f.consume(f.group+"-other", theirs.handle)
		f.publish(n)
		f.awaitDeadLetters(int64(n))

		began := time.Now()
		list := ask[listing](f, "dlq", "list", f.deadLetters, "--limit=0")
		f.Logf("listed in %v", time.Since(began))
		if list.Total != n || len(list.Letters) != n || len(list.Errors) != 1 || list.Errors[0].Count != n {
			f.Fatalf("listed %d of %d, with errors %v", len(list.Letters), list.Total, list.Errors)
		}

		// The kill is timed by what has been written, since a consumer may be seconds behind.
		written := map[bool]string{true: f.topic + ".replay." + f.group, false: "%REPLAY%" + f.group}[f.onKafka]
		first := f.command("dlq", "replay", f.deadLetters, fmt.Sprint("--rate=", n/5))
		f.must(first.Start())
		f.eventually("half the replay", func() bool {
			partitions, _ := f.admin.Partitions(f.Context(), written)
			return len(partitions) == 1 && partitions[0].End > int64(n/2) // so inside a batch
		})
		f.must(first.Process.Kill())
		if first.Wait() == nil {
			f.Fatal("the replay ended before the kill")
		}
		began = time.Now()
		second := f.replay()
		f.Logf("second run: %+v in %v", second, time.Since(began))
		if second.Already == 0 || second.Replayed == 0 || second.Already+second.Replayed != n {
			f.Errorf("the second run did not resume: %+v", second)
		}
		if third := f.replay(); third != (operator.Outcome{Already: n}) {
			f.Errorf("third run: %+v", third)
		}

		f.eventually("every replay", func() bool { distinct, _ := ours.count(); return distinct == n })
		f.settled(f.group)
		f.settled(f.group + "-other")
		for name, r := range map[string]*runs{"the group": &ours, "the other group": &theirs} {
			if distinct, total := r.count(); distinct != n || total != n {
				f.Errorf("%s handled %d messages %d times", name, distinct, total)
			}
		}
	})
}

func TestReplayToAllGroups(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const n = 20
		var ours, theirs runs
		f.consume(f.group, failFirst(ours.handle))
		f.consume(f.group+"-other", theirs.handle)
		f.publish(n)
		f.awaitDeadLetters(int64(n))
		if first, second := f.replay("--all-groups"), f.replay("--all-groups"); first.Replayed != n || second != (operator.Outcome{Already: n}) {
			f.Errorf("first run %+v, second %+v", first, second)
		}
		f.eventually("the group to commit the notes", func() bool {
			lag, _ := operator.Lag(f.Context(), f.admin, f.group)
			return !f.onKafka || len(lag.Partitions) == 3
		})
		f.settled(f.group)
		f.settled(f.group + "-other")
		_, got := ours.count()
		if _, others := theirs.count(); got != n || others != 2*n {
			f.Errorf("the group had %d, and the other %d", got, others)
		}
	})
}

func TestMessagesSurviveRepeatedReplays(t *testing.T) {
	onBoth(t, func(f *fixture) {
		rounds, large := 3, make([]byte, 1_048_000) // just under Kafka's limit
		if servers.FullSize() {
			if rounds = 20; !f.onKafka {
				large = make([]byte, 4<<20-32<<10)
			}
		}
		_, _ = rand.Read(large)
		values := map[string][]byte{"large": large, "tombstone": nil}
		var spoilt atomic.Int32
		f.consume(f.group, func(_ context.Context, m *consumer.Message) error {
			want, known := values[string(m.Key)]
			if !known || !bytes.Equal(m.Value, want) || (m.Value == nil) != (want == nil) || m.Topic != f.topic || m.Attempt != 1 ||
				string(m.Header("tenant")) != "a" || m.Header(consumer.HeaderError) != nil {
				spoilt.Add(1)
			}
			return ack.DeadLetter(errors.New(strings.Repeat("x", 2<<20)))
		})
		for key, value := range values {
			f.must(f.admin.Publish(f.Context(), consumer.Message{Topic: f.topic, Key: []byte(key), Value: value, Headers: []consumer.Header{{Key: "tenant", Value: []byte("a")}}}))
		}
		f.awaitDeadLetters(2)
		for round := range rounds {
			if got := f.replay(); got != (operator.Outcome{Replayed: 2, Already: 2 * round}) {
				f.Fatalf("round %d: %+v", round, got)
			}
			f.awaitDeadLetters(int64(2*round + 4))
		}
		if spoilt.Load() > 0 {
			f.Errorf("%d deliveries differed from the original", spoilt.Load())
		}

		shapes := map[string][]string{}
		f.must(operator.Selection{Topics: []string{f.deadLetters}}.Each(f.Context(), f.admin, func(l *operator.Letter) error {
			others := slices.DeleteFunc(l.Message.Headers, func(h consumer.Header) bool { return h.Key == consumer.HeaderReplayOf })
			shape := fmt.Sprint(l.Origin, "/", l.OriginPartition, "@", l.OriginOffset, " headers ", len(others), " error ", len(l.Error))
			if extra := len(l.Message.Headers) - len(others); extra > 1 || len(l.Error) > 1024 {
				f.Errorf("%s has %d replay ids and an error of %d bytes", l.ID, extra, len(l.Error))
			}
			shapes[string(l.Message.Key)] = slices.Compact(append(shapes[string(l.Message.Key)], shape))
			return nil
		}))
		if len(shapes["large"]) != 1 || len(shapes["tombstone"]) != 1 {
			f.Errorf("the origin or the headers changed: %q", shapes)
		}
	})
}
