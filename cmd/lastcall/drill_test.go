//go:build unix

package main

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
)

const exampleSamples = "../../examples/worker/samples.jsonl"

func testWorker(t *testing.T, args ...string) []string {
	self, err := os.Executable()
	must(t, err)
	return append([]string{self, asWorker}, args...)
}

// runDrill checks the exit status, and that the output has each pattern.
func runDrill(t *testing.T, flags, worker []string, status int, patterns ...string) *run {
	t.Helper()
	r := startInGroup(t, slices.Concat([]string{"drill", "--samples", exampleSamples, "--report-timeout=1m"}, flags, []string{"--"}, worker)...)
	if _, err := r.wait(); r.cmd.ProcessState.ExitCode() != status {
		t.Fatalf("got %v, want status %d:\n%v", err, status, r)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(r.String()) {
			t.Errorf("the output lacks %q:\n%v", pattern, r)
		}
	}
	if files, err := os.ReadDir(r.tmp); err != nil || len(files) > 0 {
		t.Errorf("temporary files: %v, error %v", files, err)
	}
	return r
}

func TestDrillJudgesTheExampleWorker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	worker, bad := filepath.Join(dir, "worker"), filepath.Join(dir, "bad")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", worker, "../../examples/worker").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	runDrill(t, nil, []string{worker}, 0, "side effects are real", `(?s)(stopped cleanly.*){3}`,
		`\nsent [1-9]\d+  lost 0  repeated 0  out-of-order 0  dead-lettered 0  slowest-stop \S+ of 30s\n$`).checkNothingLeft(t)

	must(t, os.WriteFile(bad, []byte("not JSON"), 0o600))
	runDrill(t, []string{"--samples", bad}, []string{worker}, 1, `lost 0 .* dead-lettered [1-9]`, "none succeeded")
}

func TestDrillFailsHandlersThatOutlastTheBudget(t *testing.T) {
	t.Parallel()
	r := runDrill(t, []string{"--json", "--rate=50"}, testWorker(t, "slow"), 1, "UNCLEANLY", "CUT OFF")
	var v drillVerdict
	must(t, json.Unmarshal(r.stdout.Bytes(), &v))
	why := regexp.MustCompile(`consumer "billing": \d+ runs outlasted the stop's budget of 2s and were interrupted, such as orders/\d+@\d+`)
	if v.Passed || v.Sent == 0 || v.Lost > 0 || v.Grace != 2 || v.SlowestStop < 1 || !slices.ContainsFunc(v.Faults, why.MatchString) {
		t.Errorf("the verdict is %+v", v)
	}
}

func TestDrillKillsAtTheGracePeriod(t *testing.T) {
	t.Parallel()
	runDrill(t, []string{"--grace=300ms", "--rate=50"}, testWorker(t, "slow"), 1, "killed in its stop, after the grace period of 300ms, while its own budget is 2s")
}

func TestDrillFailsSamplesThatAlwaysFail(t *testing.T) {
	t.Parallel()
	runDrill(t, nil, testWorker(t, "failing"), 1, "attempts failed and none succeeded")
}

func TestDrillKeepsEveryPartFromProduction(t *testing.T) {
	t.Parallel()
	production, err := net.Listen("tcp", "127.0.0.1:0") // which also takes the port of the worker's servers
	must(t, err)
	reached := make(chan bool)
	go func() {
		_, err := production.Accept()
		reached <- err == nil
	}()
	dir := t.TempDir()
	samples, log := filepath.Join(dir, "samples"), filepath.Join(dir, "log")
	dsn := "file:" + filepath.Join(dir, "db") + "?_pragma=busy_timeout(20000)"
	must(t, os.WriteFile(samples, []byte(`{"topic":"orders","value":"s3cret"}`+"\n"+`{"topic":"refunds","value":{{id}}}`), 0o600))

	runDrill(t, []string{"--samples", samples, "--envelopes", "--log", log}, testWorker(t, "complete", production.Addr().String(), dsn), 0, `lost 0  repeated 0`)

	must(t, production.Close())
	if <-reached {
		t.Error("the worker connected to its own broker")
	}
	db := sqlx.MustOpen("sqlite", dsn)
	defer db.Close()
	var rows int
	must(t, db.GetContext(t.Context(), &rows, "SELECT (SELECT count(*) FROM lastcall_outbox) + (SELECT count(*) FROM lastcall_leases)"))
	if rows > 0 {
		t.Errorf("%d rows in the outbox and the leases", rows)
	}
	text, err := os.ReadFile(log)
	must(t, err)
	if got := string(text); !strings.Contains(got, "IN A DRILL") || strings.Contains(got, "real-dlq") || strings.Contains(got, "s3cret") {
		t.Errorf("the workers' log:\n%s", got)
	}
}

func TestDrillStopsAProgramThatNeverReports(t *testing.T) {
	t.Parallel()
	pids := filepath.Join(t.TempDir(), "pids")
	runDrill(t, []string{"--report-timeout=2s"}, []string{"sh", "-c", `sleep 60 & echo $! >>"$0"; wait`, pids}, 2, "never reported")
	text, err := os.ReadFile(pids)
	must(t, err)
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err != nil || alive(pid) {
		t.Errorf("want one copy, whose child has been stopped; got %q", text)
	}
}

func TestDrillTellsARocketMQWorkerToNameItsBroker(t *testing.T) {
	t.Parallel()
	if r := runDrill(t, nil, testWorker(t, "rocketmq"), 2, "give the drill --rocketmq", "0;title"); strings.ContainsAny(r.String(), "\x1b\a") {
		t.Errorf("the worker's control codes reached the terminal: %q", r)
	}
}
