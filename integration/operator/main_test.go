// Package operator_test proves "lastcall lag" and "lastcall dlq" on real servers.
package operator_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/operator"
)

var (
	kafkaServer  *servers.Kafka
	rocketServer *servers.RocketMQ
	// program is the path of the built lastcall command.
	program string
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "lastcall-operator-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "lastcall")
	errs := []error{os.Setenv("GORACE", "atexit_sleep_ms=0"), nil, nil, nil}
	var starts sync.WaitGroup
	starts.Go(func() { errs[1] = build() })
	starts.Go(func() { kafkaServer, errs[2] = servers.StartKafka(context.Background()) })
	starts.Go(func() { rocketServer, errs[3] = servers.StartRocketMQ(context.Background(), servers.RocketMQConfig{}) })
	if starts.Wait(); errors.Join(errs...) == nil {
		_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line still wins
		m.Run()
	}
	if kafkaServer != nil {
		errs = append(errs, kafkaServer.Close())
	}
	if rocketServer != nil {
		errs = append(errs, rocketServer.Close())
	}
	return errors.Join(errs...)
}

func build() error {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	const exempt = "-gcflags=github.com/apache/rocketmq-client-go/v2/...=-race=false -l"
	out, err := exec.Command("go", "build", fmt.Sprint("-race=", race), exempt, "-o", program, "github.com/lastcall/lastcall/cmd/lastcall").CombinedOutput()
	if err != nil {
		return fmt.Errorf("building lastcall: %w\n%s", err, out)
	}
	return nil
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
	return exec.CommandContext(f.Context(), program, append(args, f.flag)...)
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
