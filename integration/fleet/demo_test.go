package fleet

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/servers"
)

func TestDemoRunsOnRealServersAndCleansUp(t *testing.T) {
	for name, start := range map[string]func(context.Context) (*servers.SQL, error){"postgres": servers.StartPostgres, "mariadb": servers.StartMariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, err := start(t.Context())
			must(t, err)
			defer func() { must(t, server.Close()) }()
			checkBrokerIsClean(t, runDemo(t, "--kafka", broker.Addr, "--db", server.DSN))

			db, err := sql.Open(server.Driver, server.DSN)
			must(t, err)
			defer db.Close()
			var left int
			must(t, db.QueryRowContext(t.Context(), "SELECT (SELECT count(*) FROM information_schema.tables WHERE table_name LIKE 'lastcall_demo%') + (SELECT count(*) FROM lastcall_leases)").Scan(&left))
			if left > 0 {
				t.Errorf("%d tables and leases are left", left)
			}
		})
	}
}

// runDemo returns the output of a demo whose tally was perfect.
func runDemo(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), string(lastcall), append([]string{"demo"}, args...)...).CombinedOutput()
	if err != nil || !regexp.MustCompile(`\nsent [1-9]\d+  lost 0  repeated 0  out-of-order 0  ticks-doubled 0  ticks-missed 0\n$`).Match(out) {
		t.Fatalf("the demo failed: %v\n%s", err, out)
	}
	return string(out)
}

func TestInterruptedDemoCleansUpARealBroker(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), string(lastcall), "demo", "--kafka", broker.Addr)
	var out, stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	interrupted := false
	for lines := bufio.NewScanner(io.TeeReader(stdout, &out)); lines.Scan(); {
		if !interrupted && strings.HasSuffix(lines.Text(), " handled") {
			must(t, cmd.Process.Signal(os.Interrupt))
			interrupted = true
		}
	}
	if err := cmd.Wait(); err == nil || !strings.Contains(stderr.String(), "interrupt") {
		t.Fatalf("want a failure that names the interrupt; got %v\n%s%s", err, &out, &stderr)
	}
	checkBrokerIsClean(t, out.String())
}

// checkBrokerIsClean waits until no topic or group has the name in the demo's output.
func checkBrokerIsClean(t *testing.T, out string) {
	t.Helper()
	name := regexp.MustCompile(`lastcall-(demo|drill)-\w+`).FindString(out)
	if name == "" {
		t.Fatalf("the output names no topic:\n%s", out)
	}
	admin := newAdmin(t)
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		topics, err := admin.DescribeTopics(nil)
		must(t, err)
		groups, err := admin.ListConsumerGroups()
		must(t, err)
		left := slices.Collect(maps.Keys(groups))
		for _, topic := range topics {
			left = append(left, topic.Name)
		}
		left = slices.DeleteFunc(left, func(n string) bool { return !strings.HasPrefix(n, name) })
		if len(left) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("left on the broker: %v", left)
		}
	}
}
