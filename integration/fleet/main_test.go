package fleet

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/demo"
	"github.com/lastcall/lastcall/internal/drill"
)

const replicas = 3

var (
	broker *servers.Kafka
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
	dir, err := os.MkdirTemp("", "lastcall-fleet-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "lastcall")
	if err := build(program, "cmd/lastcall"); err != nil {
		return err
	}
	// The detector's pause at exit would give the group a rest after each stop.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	if broker, err = servers.StartKafka(ctx); err != nil {
		return err
	}
	m.Run()
	return broker.Close()
}

// build makes one of the module's programs.
func build(path, pkg string) error {
	// Under the race detector, a race in a worker makes its stop unclean.
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	// The RocketMQ client has races of its own, so the detector leaves its code out.
	const exempt = "-gcflags=github.com/apache/rocketmq-client-go/v2/...=-race=false -l"
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), exempt, "-ldflags=-w", "-o", path, "github.com/lastcall/lastcall/"+pkg)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newAdmin(t *testing.T) sarama.ClusterAdmin {
	t.Helper()
	admin, err := sarama.NewClusterAdmin([]string{broker.Addr}, sarama.NewConfig())
	must(t, err)
	t.Cleanup(func() { admin.Close() })
	return admin
}

// newRig returns a rig whose replicas are ready. It is on Kafka unless config names RocketMQ.
func newRig(t *testing.T, config demo.Config) *demo.Rig {
	t.Helper()
	config.Worker = []string{program, "demo-worker"}
	if config.Broker == nil {
		config.Broker = kafka.Broker{Addrs: []string{broker.Addr}}
	}
	rig, err := demo.NewRig(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, rig.Close()) })
	_, err = rig.Start(t.Context(), replicas)
	must(t, err)
	return rig
}

// waves returns how many replicas to replace at the same moment, for each wave
// in turn: one, two, all three, and round again. They add up to small, or to 20 at full size.
func waves(small int) (sizes []int) {
	left := small
	if servers.FullSize() {
		left = 20
	}
	for left > 0 {
		size := min(len(sizes)%replicas+1, left)
		sizes, left = append(sizes, size), left-size
	}
	return sizes
}

// finish checks what holds however the replicas were replaced.
func finish(t *testing.T, rig *demo.Rig) demo.Result {
	t.Helper()
	must(t, rig.Work(t.Context(), time.Second))
	result, err := rig.Finish(t.Context())
	must(t, err)
	t.Log(result)
	for _, s := range result.Stops {
		if s.Err != nil {
			t.Errorf("an unclean stop: %v", s.Err)
		}
	}
	if result.Tally.Lost+result.Tally.DeadLettered > 0 || result.Tally.OutOfOrder > 0 {
		t.Errorf("messages were lost or reordered: %v", result.Tally)
	}
	if !slices.ContainsFunc(result.Record, func(h drill.Entry) bool { return h.Attempt > 1 }) {
		t.Error("no message was retried, so the run proves too little")
	}
	return result
}

// spread returns the median and the largest of the durations.
func spread(durations []time.Duration) (median, largest time.Duration) {
	sorted := slices.Sorted(slices.Values(durations))
	return sorted[(len(sorted)-1)/2].Round(time.Millisecond), sorted[len(sorted)-1].Round(time.Millisecond)
}
