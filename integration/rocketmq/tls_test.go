package rocketmq_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/integration/servers"
)

// tlsChildEnv gives the name server and the broker to a process that runs only the TLS test.
const tlsChildEnv = "LASTCALL_TEST_ROCKETMQ_TLS"

// The client has one TLS setting for the whole process, so the test runs in one of its own.
func TestUnverifiedTLSEncryptsAndCannotBeMixed(t *testing.T) {
	nameServer, broker, inChild := strings.Cut(os.Getenv(tlsChildEnv), " ")
	if !inChild {
		t.Parallel()
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		child.Env = append(os.Environ(), tlsChildEnv+"="+cluster.Addr+" "+cluster.Brokers[0])
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	f := newFixture(t, &servers.RocketMQ{Addr: nameServer, Brokers: []string{broker}})
	topic, tap := f.topic(1), f.newProxy(nameServer, nil)
	f.broker.NameServers, f.broker.UnverifiedTLS = []string{tap.addr}, true
	f.publish(text(topic, "sealed"))
	f.expect(f.watch(topic), "sealed")
	if n := tap.plain.Load(); n > 0 {
		t.Errorf("%d connections were not encrypted", n)
	}
	f.broker.UnverifiedTLS = false
	f.failsClearly("UnverifiedTLS differs", f.consumer(consumer.Topic{Name: topic, Handler: alwaysFail}).Run)
}
