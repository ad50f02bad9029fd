package kafka_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

// member is a running consumer. When its test ends, it must have left no goroutine and no socket.
type member struct {
	*consumer.Consumer
	t       *testing.T
	network *network
	logs    logs
	logger  *slog.Logger

	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// start runs a member on the fixture's topic.
func (f *fixture) start(topic consumer.Topic) *member {
	f.t.Helper()
	m := f.newMember(topic)
	m.run(m.Run)
	return m
}

func (f *fixture) newMember(topic consumer.Topic) *member {
	f.t.Helper()
	m := &member{t: f.t, network: new(network), ended: make(chan struct{})}
	m.logger = slog.New(slog.NewTextHandler(&m.logs, nil))
	topic.Name = f.name
	var err error
	m.Consumer, err = consumer.New(tuned(f.broker, m.network.carry), consumer.Config{
		Group: f.name, Topics: []consumer.Topic{topic}, StopTimeout: f.stopTimeout, Logger: m.logger,
	})
	must(f.t, err)
	return m
}

func (m *member) run(run func(context.Context) error) {
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	awaitExit := traced(m.t, func() {
		go func() {
			defer close(m.ended)
			m.err = run(ctx)
		}()
	})
	m.t.Cleanup(func() {
		defer func() {
			if m.t.Failed() {
				m.t.Logf("a member's log:\n%s", m.logs.String())
			}
		}()
		_ = m.stop()
		awaitExit()
		wantEqual(m.t, "the number of open sockets", m.network.open.Load(), 0)
	})
}

func (m *member) stop() error {
	m.t.Helper()
	m.cancel()
	return m.result()
}

// result waits for the member to end.
func (m *member) result() error {
	m.t.Helper()
	receive(m.t, "the member to end", m.ended)
	return m.err
}

func (m *member) owned() (partitions []int32) {
	for _, s := range m.Status() {
		partitions = append(partitions, s.Partition)
	}
	return partitions
}

func (m *member) awaitOwning(count int) {
	m.t.Helper()
	eventually(m.t, fmt.Sprintf("a member to own %d partitions", count), func() bool { return len(m.Status()) == count })
}

// awaitStatus returns the first partition's status that meets the condition.
func (m *member) awaitStatus(what string, holds func(consumer.PartitionStatus) bool) (found consumer.PartitionStatus) {
	m.t.Helper()
	eventually(m.t, what, func() bool {
		return slices.ContainsFunc(m.Status(), func(s consumer.PartitionStatus) bool { found = s; return holds(s) })
	})
	return found
}

func (m *member) awaitLog(text string) {
	m.t.Helper()
	eventually(m.t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(m.logs.String(), text) })
}

type logs struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logs) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// traced calls do, and returns a function that requires every goroutine that
// descends from that call to end soon. Labels tell them from those of parallel tests.
func traced(t *testing.T, do func()) (awaitExit func()) {
	label := uniqueName()
	pprof.Do(context.Background(), pprof.Labels("trace", label), func(context.Context) { do() })
	return func() {
		t.Helper()
		for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
			var profile strings.Builder
			must(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
			left := slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
				// Package signal and sarama's metrics library each keep one goroutine for the life of the process.
				return !strings.Contains(stack, label) || strings.Contains(stack, "os/signal.loop") || strings.Contains(stack, "meterArbiter")
			})
			if len(left) == 0 {
				return
			}
			if time.Since(began) > 5*time.Second {
				t.Fatalf("goroutines were left:\n%s", strings.Join(left, "\n\n"))
			}
		}
	}
}
