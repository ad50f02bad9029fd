package fleet

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestDrillPassesTheExampleOnKafkaAndCleansUp(t *testing.T) {
	checkBrokerIsClean(t, drillExample(t, "worker", "--kafka", broker.Addr))
}

// drillExample returns the output of a drill that an example passed.
func drillExample(t *testing.T, example string, flags ...string) string {
	t.Helper()
	worker := filepath.Join(t.TempDir(), example)
	must(t, build(worker, "examples/"+example))
	args := slices.Concat([]string{"drill", "--samples", "../../examples/worker/samples.jsonl"}, flags, []string{"--", worker})
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil || !regexp.MustCompile(`\nsent [1-9]\d+  lost 0  repeated 0  out-of-order 0  dead-lettered 0  slowest-stop \S+ of 30s\n$`).Match(out) {
		t.Fatalf("the drill failed: %v\n%s", err, out)
	}
	return string(out)
}
