package fleet

import (
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/lastcall/lastcall/integration/internal/program"
)

func TestDrillPassesTheExampleOnKafkaAndCleansUp(t *testing.T) {
	checkBrokerIsClean(t, drillExample(t, "worker", "--kafka", broker.Addr))
}

// drillExample returns the output of a drill that an example passed.
func drillExample(t *testing.T, example string, flags ...string) string {
	t.Helper()
	worker, err := program.Build(t.Context(), "examples/"+example)
	must(t, err)
	defer worker.Close()
	args := slices.Concat([]string{"drill", "--samples", "../../examples/worker/samples.jsonl"}, flags, []string{"--", string(worker)})
	out, err := exec.CommandContext(t.Context(), string(lastcall), args...).CombinedOutput()
	if err != nil || !regexp.MustCompile(`\nsent [1-9]\d+  lost 0  repeated 0  out-of-order 0  dead-lettered 0  slowest-stop \S+ of 30s\n$`).Match(out) {
		t.Fatalf("the drill failed: %v\n%s", err, out)
	}
	return string(out)
}
