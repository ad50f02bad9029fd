package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
)

var mechanisms = []kafka.Mechanism{kafka.Plain, kafka.SCRAMSHA256, kafka.SCRAMSHA512}

func TestSecuredListenersCarryMessagesAndDeadLetters(t *testing.T) {
	t.Parallel()
	brokers := map[string]kafka.Broker{"mutual TLS": {Addrs: []string{server.MTLSAddr}, TLS: server.MutualTLS()}}
	for _, mechanism := range mechanisms {
		brokers[string(mechanism)] = saslBroker(mechanism)
	}
	for name, broker := range brokers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 1, nil)
			f.broker = broker
			must(t, newPublisher(t, broker).Publish(t.Context(), numbered(f.name, 7, 8)...))
			m := f.start(consumer.Topic{Handler: poison})
			f.awaitCommitted(1)
			must(t, m.stop())
			wantEqual(t, "the dead letter", string(f.read(f.deadLetterTopic(), 0).Value), "7")
		})
	}
}

// wantRefusal requires one line that has the texts, and no password in it or in the log.
func (f *fixture) wantRefusal(texts ...string) {
	f.t.Helper()
	m := f.start(consumer.Topic{Handler: poison})
	err := m.result()
	wantError(f.t, err, texts...)
	if strings.Contains(err.Error(), "\n") {
		f.t.Error("the error has several lines")
	}
	if sasl := f.broker.SASL; sasl != nil && strings.Contains(err.Error()+m.logs.String(), sasl.Password) {
		f.t.Error("the password is shown")
	}
}

func TestWrongConnectionGivesOneClearError(t *testing.T) {
	t.Parallel()
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		t.Cleanup(func() { _ = l.Close() })
		return l
	}
	silent, closed := listen(), listen()
	must(t, closed.Close())
	at := func(addr string, config *tls.Config, sasl *kafka.SASL) kafka.Broker {
		return kafka.Broker{Addrs: []string{addr}, TLS: config, SASL: sasl}
	}
	type mistake struct {
		broker kafka.Broker
		text   string
	}
	right := saslBroker(kafka.Plain).SASL
	mistakes := map[string]mistake{
		"closed port": {at(closed.Addr().String(), nil, nil), "connection refused"},
		"silent listener": {
			tuned(at(silent.Addr().String(), nil, nil), func(c *sarama.Config) { c.Net.DialTimeout = 500 * time.Millisecond }), "no answer",
		},
		"TLS to a plaintext listener":   {at(server.Addr, server.ClientTLS(), nil), "check that TLS and SASL match"},
		"plaintext to a TLS listener":   {at(server.SASLAddr, nil, right), "check that TLS and SASL match"},
		"missing SASL":                  {at(server.SASLAddr, server.ClientTLS(), nil), "check that TLS and SASL match"},
		"SASL to a listener without it": {at(server.Addr, nil, right), "check that TLS and SASL match"},
		"missing client certificate":    {at(server.MTLSAddr, server.ClientTLS(), nil), "TLS"},
		"untrusted certificate":         {at(server.SASLAddr, &tls.Config{RootCAs: x509.NewCertPool()}, right), "unknown authority"},
	}
	for _, mechanism := range mechanisms {
		broker := saslBroker(mechanism)
		broker.SASL.Password = "not-the-password"
		mistakes["wrong password with "+string(mechanism)] = mistake{broker, `SASL user "` + server.User + `" was refused`}
	}
	shared := newFixture(t, 1, nil)
	for name, c := range mistakes {
		t.Run(name, func(t *testing.T) {
			f := *shared
			f.t, f.broker = t, c.broker
			f.wantRefusal(c.broker.Addrs[0], c.text)
			_, err := c.broker.NewPublisher(t.Context())
			wantError(t, err, c.broker.Addrs[0], c.text)
		})
	}
}

func TestUnusableTopicOrGroupGivesOneClearError(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*fixture) (texts []string){
		"missing topic": func(f *fixture) []string {
			f.name = uniqueName()
			return []string{`topic "` + f.name + `": it does not exist`}
		},
		"unreadable topic": func(f *fixture) []string {
			f.deny(sarama.AclResourceTopic, f.name, sarama.AclOperationRead)
			return []string{`topic "` + f.name + `"`, "Read permission"}
		},
		"hidden topic": func(f *fixture) []string {
			f.deny(sarama.AclResourceTopic, f.name, sarama.AclOperationAll)
			return []string{`topic "` + f.name + `"`, "Read permission"}
		},
		"denied group": func(f *fixture) []string {
			f.deny(sarama.AclResourceGroup, f.name, sarama.AclOperationRead)
			return []string{`group "` + f.name + `"`, "needs Read"}
		},
		"refused session timeout": func(f *fixture) []string {
			f.tune(func(c *sarama.Config) { c.Consumer.Group.Session.Timeout = 500 * time.Millisecond })
			return []string{"Consumer.Group.Session.Timeout of 500ms"}
		},
		"compacted dead-letter topic": func(f *fixture) []string {
			must(f.t, server.CreateTopic(f.deadLetterTopic(), 1, map[string]string{"cleanup.policy": "compact,delete"}))
			return []string{f.deadLetterTopic(), "it is compacted"}
		},
		"unwritable dead-letter topic": func(f *fixture) []string {
			must(f.t, server.CreateTopic(f.deadLetterTopic(), 1, nil))
			f.deny(sarama.AclResourceTopic, f.deadLetterTopic(), sarama.AclOperationWrite)
			return []string{f.deadLetterTopic(), "Write permission"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 1, nil)
			f.broker = saslBroker(kafka.SCRAMSHA256)
			f.wantRefusal(arrange(f)...)
		})
	}
}

// Not parallel: the right to create topics is also granted on the cluster, which all tests share.
func TestDeadLetterTopicThatCannotBeCreatedIsNamed(t *testing.T) {
	f := newFixture(t, 1, nil)
	f.broker = saslBroker(kafka.Plain)
	defer f.deny(sarama.AclResourceCluster, "kafka-cluster", sarama.AclOperationCreate)()
	f.deny(sarama.AclResourceTopic, f.deadLetterTopic(), sarama.AclOperationCreate)
	f.wantRefusal(f.deadLetterTopic(), "cannot be created", "cleanup.policy=delete")
}
