package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/lastcall/lastcall/consumer/kafka"
)

const reference = "../../examples/service/deployment.yaml"

// runCheck returns the output, followed by any error, and the exit status.
func runCheck(t *testing.T, stdin, args string) (string, int) {
	t.Helper()
	var cli commands
	if _, err := kong.Must(&cli).Parse(strings.Fields("check " + args)); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := cli.Check.run(strings.NewReader(stdin), &out)
	if coded, ok := errors.AsType[noVerdict](err); ok {
		return out.String() + err.Error(), coded.ExitCode()
	} else if err != nil {
		return out.String(), 1
	}
	return out.String(), 0
}

func TestCheckPassesTheReferenceDeployment(t *testing.T) {
	out, status := runCheck(t, "", "--grace 45s --pre-stop 0 --withdraw 5s "+reference)
	if status != 0 || out != "Deployment billing, container billing: ok\nworkloads 1  faults 0  warnings 0\n" {
		t.Errorf("status %d:\n%s", status, out)
	}
}

func TestCheckExitStatus(t *testing.T) {
	for _, c := range []struct {
		stdin, args, want string
		status            int
	}{
		{"", "--grace 50s " + reference, ": ok", 0},
		{"", "--grace 50s --pre-stop 0 " + reference, "deployment.yaml:23: fault (grace)", 1},
		{"", "--start-timeout 2m " + reference, "fault (startup)", 1},
		{"", "--withdraw 10s --drain 10s " + reference, "at least 35s", 1},
		{"", "--workload other " + reference, "no workload matches", 2},
		{"", "--container other " + reference, "no workload matches", 2},
		{"kind: Service", "- " + reference, ": ok", 0},
		{"kind: Service", "-", "no Deployment", 2},
		{"a: [", "-", "stdin: line 1", 2},
		{"", "missing.yaml", "missing.yaml", 2},
	} {
		if out, status := runCheck(t, c.stdin, c.args); status != c.status || !strings.Contains(out, c.want) {
			t.Errorf("%s: status %d:\n%s", c.args, status, out)
		}
	}
}

func TestCheckJSON(t *testing.T) {
	out, status := runCheck(t, "kind: Pod\nspec:\n  terminationGracePeriodSeconds: 5\n  containers: [{name: a}]", "--json -")
	type finding struct {
		Severity, Rule string
		Line           int
	}
	var got struct {
		Faults    int
		Workloads []struct{ Findings []finding }
	}
	if err := json.Unmarshal([]byte(out), &got); err != nil || status != 1 || got.Faults != 1 || got.Workloads[0].Findings[0] != (finding{"fault", "grace", 3}) {
		t.Errorf("status %d, %v:\n%s", status, err, out)
	}
}

const configured = "../../examples/configured/lastcall.yaml"

func TestCheckConfigurationFile(t *testing.T) {
	t.Setenv("KAFKA_ADDRS", "localhost:9092")
	const mistaken = "../../config/testdata/mistakes.yaml"
	const pod = "kind: Pod\nspec: {terminationGracePeriodSeconds: 40, containers: [{name: a}]}"
	for _, c := range []struct {
		args, want string
		status     int
	}{
		{configured, "    concurrency: 256\n    ordering: key\n    timeout: 20s\n", 0},
		{"--json --config " + configured, `"addrs":"${KAFKA_ADDRS}"`, 0},
		{reference + " " + configured, "billing: ok", 0},
		{configured + " -", "fault (grace)", 1},
		{"--grace 40s " + configured + " -", "faults 0", 0},
		{mistaken + " " + reference, "mistakes.yaml:8: topics.orders.timeout: needs a unit", 1},
		{"--json " + mistaken, `"field":"topics.orders.timeout"`, 1},
		{mistaken + " " + configured, "one at a time", 2},
		{"--config missing.yaml", "missing.yaml", 2},
		{"", "name a configuration file", 2},
	} {
		if out, status := runCheck(t, pod, c.args); status != c.status || !strings.Contains(out, c.want) {
			t.Errorf("%s: status %d:\n%s", c.args, status, out)
		}
	}
}

func TestConfigFlagGivesTheBrokerAndResolvedTopics(t *testing.T) {
	t.Setenv("KAFKA_ADDRS", "localhost:9092")
	broker, c, err := brokerFlags{Config: configured}.open()
	if b, ok := broker.(kafka.Broker); err != nil || !ok || b.Addrs[0] != "localhost:9092" || c.Group != "billing" || c.Topics[1].Concurrency != 64 {
		t.Errorf("got %+v, %+v, %v", broker, c, err)
	}
}
