package fleet

import (
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/integration/internal/program"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/demo"
	"github.com/lastcall/lastcall/internal/drill"
)

const replicas = 3

var (
	broker   *servers.Kafka
	lastcall program.Path
)

func TestMain(m *testing.M) {
	servers.Main(m, 2,
		servers.Into(&lastcall, program.Lastcall),
		servers.Into(&broker, servers.StartKafka),
	)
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
	config.Worker = []string{string(lastcall), "demo-worker"}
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
