//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/internal/operator"
)

// deadLetterRig is a fake cluster with the topics orders and orders.dlq.
type deadLetterRig struct {
	*testing.T
	addr  string
	admin operator.Admin
}

func newDeadLetterRig(t *testing.T, letters ...consumer.Message) *deadLetterRig {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders", "orders.dlq"))
	must(t, err)
	t.Cleanup(cluster.Close)
	r := &deadLetterRig{T: t, addr: cluster.ListenAddrs()[0]}
	r.admin, err = kafka.Broker{Addrs: []string{r.addr}}.Admin(t.Context())
	must(t, err)
	t.Cleanup(r.admin.Close)
	must(t, r.admin.Publish(t.Context(), letters...))
	return r
}

// deadLetter makes a record from pairs of header name and value.
func deadLetter(headers ...string) consumer.Message {
	m := consumer.Message{Topic: "orders.dlq", Value: []byte("payload")}
	for pair := range slices.Chunk(headers, 2) {
		m.Headers = append(m.Headers, consumer.Header{Key: pair[0], Value: []byte(pair[1])})
	}
	return m
}

func gaveUp(group, partition string, ago time.Duration, reason string) consumer.Message {
	return deadLetter(consumer.HeaderOriginTopic, "orders", consumer.HeaderOriginPartition, partition, consumer.HeaderGroup, group,
		consumer.HeaderFailedAt, time.Now().Add(-ago).Format(time.RFC3339Nano), consumer.HeaderError, reason)
}

func (r *deadLetterRig) command(args string) *exec.Cmd {
	if !strings.Contains(args, "--config") {
		args += " --kafka " + r.addr
	}
	cmd := exec.CommandContext(r.Context(), os.Args[0], strings.Fields(args)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// expect compares the output with its runs of spaces and newlines squeezed.
func (r *deadLetterRig) expect(args string, succeeds bool, part string) []byte {
	r.Helper()
	out, err := r.command(args).CombinedOutput()
	if (err == nil) != succeeds || !strings.Contains(strings.Join(strings.Fields(string(out)), " "), part) {
		r.Errorf("%s: %v; want %q in:\n%s", args, err, part, out)
	}
	return out
}

func (r *deadLetterRig) size(topic string) int64 {
	if partitions, err := r.admin.Partitions(r.Context(), topic); err == nil {
		return partitions[0].End
	}
	return -1
}

func TestDLQListFiltersAndCounts(t *testing.T) {
	r := newDeadLetterRig(t,
		gaveUp("billing", "0", 3*time.Hour, "order 10001: HTTP 500"),
		gaveUp("billing", "1", time.Hour, "order 10002: HTTP 500"),
		gaveUp("billing", "1", time.Minute, "order 10003: HTTP 404"),
		gaveUp("mail", "11", time.Minute, "Timeout"))
	r.expect("dlq list orders.dlq --limit 1", true, "and 3 more; --limit 0 prints all COUNT ERROR 2 order #: HTTP 500 1 Timeout 1 order #: HTTP 404 4 in all")
	file := filepath.Join(t.TempDir(), "worker.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "kafka:\n  addrs: [%q]\ngroup: mail\ntopics:\n  orders: {}\n", r.addr), 0o600))
	for flags, want := range map[string]string{
		"--config " + file:                        "0@3",
		"--origin orders/1":                       "0@1 0@2",
		"--origin orders --since 2h --until 30m":  "0@1",
		"orders.dlq --group mail":                 "0@3",
		"orders.dlq --error timeOUT":              "0@3",
		"orders.dlq --id 0@0,0@2":                 "0@0 0@2",
		"orders.dlq --until 2001-01-01T00:00:00Z": "",
	} {
		var list struct{ Letters []operator.Letter }
		must(t, json.Unmarshal(r.expect("dlq list --json "+flags, true, ""), &list))
		var ids []string
		for _, l := range list.Letters {
			ids = append(ids, l.ID)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%s lists %q, not %q", flags, got, want)
		}
	}
}

func TestOperatorMistakesFail(t *testing.T) {
	r := newDeadLetterRig(t, deadLetter())
	for args, want := range map[string]string{
		"lag":                           "--group",
		"lag --group nobody":            "is unknown",
		"dlq list":                      "name a dead-letter topic",
		"dlq list order.dlq":            "does not exist",
		"dlq list orders.dlq --since 5": "neither a time",
		"dlq list orders.dlq --since 1h --until 2h": "earlier than",
		"dlq show orders.dlq 0@1":                   "has no record",
		"dlq show orders.dlq 7":                     "partition@offset",
		"dlq replay orders.dlq --rate=-1":           "0 or more",
	} {
		r.expect(args, false, want)
	}
}

func TestDLQBytesCannotDriveTheTerminal(t *testing.T) {
	const hostile = "\x1b]0;title\a\u009b2J\u202e\r\x7f\U000e0001"
	m := gaveUp(hostile, hostile, 0, hostile)
	m.Value, m.Headers = []byte(hostile+"\xff"), append(m.Headers, consumer.Header{Key: hostile, Value: []byte("\x9b")})
	r := newDeadLetterRig(t, m)
	for _, args := range []string{"dlq list orders.dlq", "dlq list orders.dlq --json", "dlq show orders.dlq 0@0", "dlq show orders.dlq 0@0 --json"} {
		out := r.expect(args, true, "title")
		if bytes.ContainsFunc(out, func(c rune) bool { return c == unicode.ReplacementChar || c != '\n' && !unicode.IsPrint(c) }) {
			t.Errorf("%s printed %q", args, out)
		}
	}
	var shown struct {
		Key, Value []byte
		Error      string
	}
	must(t, json.Unmarshal(r.expect("dlq show orders.dlq 0@0 --json", true, ""), &shown))
	if shown.Key != nil || !bytes.Equal(shown.Value, m.Value) || shown.Error != hostile {
		t.Errorf("the JSON is not exact: %q", shown)
	}
}

func TestDLQReplayOfForeignLetters(t *testing.T) {
	r := newDeadLetterRig(t, gaveUp("billing", "0", 0, "ours"), deadLetter("kafka_dlt-original-topic", "orders"), deadLetter())
	r.expect("dlq replay orders.dlq --dry-run", false, "would-replay 1 already-replayed 0 failed 2")
	if r.size("orders.replay.billing") >= 0 {
		t.Error("the dry run made a topic")
	}
	r.expect("dlq replay orders.dlq", false, "0@1: it names no group")
	r.expect("dlq replay orders.dlq --assume-group billing --assume-origin oders", false, `0@2: its origin "oders": it does not exist`)
	r.expect("dlq replay orders.dlq --id 0@2 --all-groups --assume-origin orders", true, "replayed 1 already-replayed 0 failed 0")
	r.expect("dlq replay orders.dlq --id 0@2 --all-groups --assume-origin orders", true, "replayed 0 already-replayed 1 failed 0")
	if private, public := r.size("orders.replay.billing"), r.size("orders"); private != 2 || public != 1 {
		t.Errorf("the group got %d, and the origin %d", private, public)
	}
}

func TestDLQReplayIsPacedAndResumesAfterCtrlC(t *testing.T) {
	const n = 1000
	r := newDeadLetterRig(t, slices.Repeat([]consumer.Message{gaveUp("billing", "0", 0, "no")}, n)...)
	var out bytes.Buffer
	first, began := r.command("dlq replay orders.dlq --json"), time.Now()
	first.Stdout = &out
	must(t, first.Start())
	for r.size("orders.replay.billing") < 50 && time.Since(began) < time.Minute {
		time.Sleep(10 * time.Millisecond)
	}
	must(t, first.Process.Signal(os.Interrupt))
	err := first.Wait()
	var did operator.Outcome
	must(t, json.Unmarshal(out.Bytes(), &did))
	if most := 10 + 100*time.Since(began).Seconds(); err == nil || float64(did.Replayed) > most {
		t.Fatalf("%v after %+v; the rate allows %.0f", err, did, most)
	}
	r.expect("dlq replay orders.dlq --rate 0", true, fmt.Sprintf("replayed %d already-replayed %d ", n-did.Replayed, did.Replayed))
	if got := r.size("orders.replay.billing"); got != n {
		t.Errorf("%d copies of %d letters", got, n)
	}
}
