// Package operator_test proves "lastcall lag" and "lastcall dlq" on real servers.
package operator_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/integration/internal/program"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/operator"
)

var (
	kafkaServer  *servers.Kafka
	rocketServer *servers.RocketMQ
	lastcall     program.Path
)

func TestMain(m *testing.M) {
	servers.Main(m, 8,
		servers.Into(&lastcall, program.Lastcall),
		servers.Into(&kafkaServer, servers.StartKafka),
		servers.Into(&rocketServer, servers.RocketMQConfig{}.Start),
	)
}

// fixture is one parallel test's topic and group.
type fixture struct {
	*testing.T
	broker       consumer.Broker
	admin        operator.Admin
	flag         string
	onKafka      bool
	topic, group string
	deadLetters  string
}

func onBoth(t *testing.T, test func(*fixture)) {
	t.Parallel()
	t.Run("kafka", func(t *testing.T) { test(newFixture(t, true)) })
	t.Run("rocketmq", func(t *testing.T) { test(newFixture(t, false)) })
}

func newFixture(t *testing.T, onKafka bool) *fixture {
	t.Parallel()
	f := &fixture{T: t, onKafka: onKafka, topic: "orders-" + rand.Text()[:6], group: "billing-" + rand.Text()[:6]}
	if onKafka {
		f.broker, f.flag = kafka.Broker{Addrs: []string{kafkaServer.Addr}}, "--kafka="+kafkaServer.Addr
		f.must(kafkaServer.CreateTopic(f.topic, 2, nil))
	} else {
		f.broker, f.flag = rocketmq.Broker{NameServers: []string{rocketServer.Addr}}, "--rocketmq="+rocketServer.Addr
		f.must(rocketServer.CreateTopic(f.topic, 2))
	}
	var err error
	f.admin, err = f.broker.(operator.Broker).Admin(t.Context())
	f.must(err)
	t.Cleanup(f.admin.Close)
	f.deadLetters = f.admin.DeadLetterTopic(operator.Target{Topic: f.topic, Group: f.group})
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for began := time.Now(); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			f.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (f *fixture) consume(group string, handler consumer.Handler) (stop func()) {
	f.Helper()
	c, err := consumer.New(f.broker, consumer.Config{
		Group: group, Topics: []consumer.Topic{{Name: f.topic, Handler: handler, MaxOutage: consumer.NoBreaker}}, Logger: slog.New(slog.DiscardHandler),
	})
	f.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- c.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		f.must(<-result)
	})
	f.Cleanup(stop)
	return stop
}

func (f *fixture) awaitDeadLetters(want int64) {
	f.Helper()
	f.eventually(fmt.Sprint(want, " dead letters"), func() bool {
		partitions, _ := f.admin.Partitions(f.Context(), f.deadLetters)
		return len(partitions) == 1 && partitions[0].End == want
	})
}

func (f *fixture) command(args ...string) *exec.Cmd {
	return exec.CommandContext(f.Context(), string(lastcall), append(args, f.flag)...)
}

// ask runs a command that must succeed, and decodes what it prints.
func ask[T any](f *fixture, args ...string) (answer T) {
	f.Helper()
	cmd := f.command(append(args, "--json")...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		f.Fatalf("%v: %v\n%s%s", args, err, out, &stderr)
	}
	f.must(json.Unmarshal(out, &answer))
	return answer
}

func (f *fixture) replay(flags ...string) operator.Outcome {
	f.Helper()
	return ask[operator.Outcome](f, append([]string{"dlq", "replay", f.deadLetters, "--rate=0"}, flags...)...)
}

// runs counts a handler's successes by value.
type runs struct {
	sync.Mutex
	byValue map[string]int
	total   int
}

func (r *runs) handle(_ context.Context, m *consumer.Message) error {
	r.Lock()
	defer r.Unlock()
	if r.byValue == nil {
		r.byValue = map[string]int{}
	}
	r.byValue[string(m.Value)]++
	r.total++
	return nil
}

func (r *runs) count() (distinct, total int) {
	r.Lock()
	defer r.Unlock()
	return len(r.byValue), r.total
}
