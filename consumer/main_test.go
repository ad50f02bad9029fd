package consumer_test

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a broker with the topic "orders", on a fake clock.
type world struct {
	*testing.T
	*consumertest.Broker
	via    consumer.Broker // the consumers' way to the broker
	mu     sync.Mutex
	sent   int
	done   []int // the numbers of the messages whose handler returned nil
	logged bytes.Buffer
}

func inWorld(t *testing.T, partitions int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Broker: consumertest.NewBroker()}
		w.via = w.Broker
		w.CreateTopic("orders", partitions)
		test(w)
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// send publishes a message for each key. Its value is a running number.
func (w *world) send(keys ...string) {
	for _, key := range keys {
		w.must(w.Publish(w.Context(), consumer.Message{Topic: "orders", Key: []byte(key), Value: []byte(strconv.Itoa(w.sent))}))
		w.sent++
	}
}

func distinctKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "key-" + strconv.Itoa(i)
	}
	return keys
}

func number(m *consumer.Message) int {
	n, _ := strconv.Atoi(string(m.Value))
	return n
}

func succeed(context.Context, *consumer.Message) error { return nil }

func (w *world) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.logged.Write(p)
}

func (w *world) expectLog(text string) {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !strings.Contains(w.logged.String(), text) {
		w.Errorf("the log lacks %q:\n%s", text, w.logged.String())
	}
}

// finished returns the numbers that succeeded since the last call, in order of completion.
func (w *world) finished() []int {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	done := w.done
	w.done = nil
	return done
}

func (w *world) expectFinished(want ...int) {
	w.Helper()
	if got := slices.Sorted(slices.Values(w.finished())); !slices.Equal(got, want) {
		w.Fatalf("finished %v, want %v", got, want)
	}
}

func (w *world) settle() consumertest.Outcomes {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 24*time.Hour)
	defer cancel()
	w.must(w.WaitSettled(ctx, "billing", "orders"))
	return w.Outcomes("billing", "orders")
}

// member is a started consumer.
type member struct {
	*consumer.Consumer
	stopped bool
}

func (w *world) start(topic consumer.Topic) *member {
	topic.Name = "orders"
	record := func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, m *consumer.Message) error {
			n := number(m)
			err := next(ctx, m)
			if err == nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.done = append(w.done, n)
			}
			return err
		}
	}
	if topic.Handler != nil {
		topic.Handler = record(topic.Handler)
	}
	return w.startAll(topic)
}

func (w *world) startAll(topics ...consumer.Topic) *member {
	c, err := consumer.New(w.via, consumer.Config{
		Group: "billing", Topics: topics,
		Logger: slog.New(slog.NewTextHandler(w, nil)),
	})
	w.must(err)
	w.must(c.Start(w.Context(), func(error) {}))
	m := &member{Consumer: c}
	w.Cleanup(func() {
		if !m.stopped {
			_, _, _ = m.stop(time.Second)
		}
	})
	synctest.Wait()
	return m
}

func (m *member) stop(budget time.Duration) (lifecycle.Summary, time.Duration, error) {
	m.stopped = true
	b, release := lifecycle.NewBudget(budget)
	defer release()
	began := time.Now()
	summary, err := m.Stop(b)
	return summary, time.Since(began), err
}

func offsets(work []lifecycle.Work) []int64 {
	var all []int64
	for _, w := range work {
		all = append(all, w.Offset)
	}
	return all
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
