package telemetry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func TestTracesAndTheStopReachTheReceiver(t *testing.T) {
	for name, s := range map[string]settings{
		"kafka/retry in place":    {Kafka: kafkaServer.Addr},
		"kafka/retry topic":       {Kafka: kafkaServer.Addr, ViaBroker: true},
		"rocketmq/retry in place": {RocketMQ: rocketMQServer.Addr},
		"rocketmq/retry topic":    {RocketMQ: rocketMQServer.Addr, ViaBroker: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReceiver(t)
			s.Name, s.Receiver, s.Database = "t"+rand.Text()[:8], r.URL, filepath.Join(t.TempDir(), "db")
			orders, invoices, dead := s.Name+"-orders", s.Name+"-invoices", s.Name+"-dead"
			for _, topic := range []string{orders, invoices, dead} {
				if s.Kafka != "" {
					must(t, kafkaServer.CreateTopic(topic, 1, nil))
				} else {
					must(t, rocketMQServer.CreateTopic(topic, 1))
				}
			}
			produce(t, s, orders, "flaky", "poison")
			runUntilHandling(t, s, invoices, dead)

			expect := func(root string, want ...string) {
				t.Helper()
				want = slices.Sorted(slices.Values(append(want, root)))
				if got := r.trace(t, root); !slices.Equal(got, want) {
					t.Errorf("the trace has %q, want %q", got, want)
				}
			}
			billed := []string{"process " + orders, "process " + orders, "process " + invoices}
			if s.ViaBroker {
				billed = append(billed, "nack "+orders)
			}
			expect("send flaky", billed...)
			expect("send poison", "process "+orders, "dead-letter "+orders, "process "+dead)
			steps := []string{"pause", "drain", "settle", "commit", "leave"}
			mailing := fmt.Sprintf("consumer %q", s.Name+"-mailing")
			expect("stop", slices.Concat(steps, steps, []string{
				"components", fmt.Sprintf("consumer %q", s.Name+"-billing"), mailing, "executors", "release", `outbox "billing"`, "flush", "close",
			})...)

			// These two were acked during the drain, so only the last export can have them.
			if n := r.total("lastcall.consumer.outcomes", s.Name+"-mailing", "ack"); n != 2 {
				t.Errorf("the second group acked %v messages", n)
			}
			for _, outcome := range []string{"ack", "nack", "dead-letter"} {
				if n := r.total("lastcall.consumer.outcomes", orders, outcome); n != 1 {
					t.Errorf("%v orders ended in %s", n, outcome)
				}
			}
			drain, total := r.total("lastcall.stop.duration", mailing, "drain"), r.total("lastcall.stop.duration", "total")
			if drain < drainTime.Seconds()/2 || total < drain {
				t.Errorf("the drain took %v s of %v s", drain, total)
			}
		})
	}
}

// produce sends each value in a trace of its own.
func produce(t *testing.T, s settings, topic string, values ...string) {
	tracers, meters, err := s.providers(t.Context())
	must(t, err)
	_, publisher, err := s.connect(t.Context())
	must(t, err)
	defer publisher.Close()
	for _, value := range values {
		ctx, span := tracers.Tracer("producer").Start(t.Context(), "send "+value)
		must(t, publisher.Publish(ctx, consumer.Message{Topic: topic, Key: []byte(value), Value: []byte(value), Headers: []consumer.Header{{Key: "id", Value: []byte(value)}}}))
		span.End()
	}
	must(t, tracers.Shutdown(t.Context()))
	must(t, meters.Shutdown(t.Context()))
}

// runUntilHandling runs a worker, sends it SIGTERM once it is handling a message of each topic, and requires a clean exit.
func runUntilHandling(t *testing.T, s settings, topics ...string) {
	encoded, err := json.Marshal(s)
	must(t, err)
	record, err := os.Create(filepath.Join(t.TempDir(), "record"))
	must(t, err)
	defer record.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	worker := exec.CommandContext(ctx, os.Args[0])
	worker.Env, worker.Stdout, worker.Stderr = append(os.Environ(), workerEnv+"="+string(encoded)), record, t.Output()
	must(t, worker.Start())
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		handling, _ := os.ReadFile(record.Name())
		if !slices.ContainsFunc(topics, func(topic string) bool { return !strings.Contains(string(handling), topic) }) {
			_ = worker.Process.Signal(syscall.SIGTERM) // Wait tells if it has died
			break
		}
	}
	must(t, worker.Wait())
}
