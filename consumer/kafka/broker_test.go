package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
)

// wantRefused requires that neither a session nor a publisher starts.
func wantRefused(t *testing.T, b kafka.Broker, text string) {
	t.Helper()
	_, sessionErr := b.Connect(t.Context(), consumer.Subscription{})
	_, publisherErr := b.NewPublisher(t.Context())
	for _, err := range []error{sessionErr, publisherErr} {
		if wantError(t, err, text); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is shown: %v", err)
		}
	}
}

func TestConfigureRefusesSettingsByName(t *testing.T) {
	_, broker := newCluster(t)
	for setting, configure := range map[string]func(*sarama.Config){
		"Version":                                  func(c *sarama.Config) { c.Version = sarama.V2_3_0_0 },
		"ApiVersionsRequest":                       func(c *sarama.Config) { c.ApiVersionsRequest = false },
		"RackID":                                   func(c *sarama.Config) { c.RackID = "a" },
		"Metadata.AllowAutoTopicCreation":          func(c *sarama.Config) { c.Metadata.AllowAutoTopicCreation = true },
		"Metadata.RefreshFrequency":                func(c *sarama.Config) { c.Metadata.RefreshFrequency = 0 },
		"Net.ResolveCanonicalBootstrapServers":     func(c *sarama.Config) { c.Net.ResolveCanonicalBootstrapServers = true },
		"Net.MaxOpenRequests":                      func(c *sarama.Config) { c.Net.MaxOpenRequests = 5 },
		"Consumer.Offsets.AutoCommit.Enable":       func(c *sarama.Config) { c.Consumer.Offsets.AutoCommit.Enable = true },
		"Consumer.Fetch.Max":                       func(c *sarama.Config) { c.Consumer.Fetch.Max = 1 << 20 },
		"Consumer.Interceptors":                    func(c *sarama.Config) { c.Consumer.Interceptors = []sarama.ConsumerInterceptor{nil} },
		"Consumer.Group.ResetInvalidOffsets":       func(c *sarama.Config) { c.Consumer.Group.ResetInvalidOffsets = false },
		"Consumer.Group.Rebalance.GroupStrategies": func(c *sarama.Config) { c.Consumer.Group.Rebalance = sarama.NewConfig().Consumer.Group.Rebalance },
		"Consumer.Group.Rebalance.Timeout":         func(c *sarama.Config) { c.Consumer.Group.Rebalance.Timeout = time.Second / 2 },
		"Consumer.Group.Heartbeat.Interval":        func(c *sarama.Config) { c.Consumer.Group.Heartbeat.Interval = 6 * time.Second },
		"Producer.RequiredAcks":                    func(c *sarama.Config) { c.Producer.RequiredAcks = sarama.WaitForLocal },
		"Producer.Idempotent":                      func(c *sarama.Config) { c.Producer.Idempotent = false },
		"Producer.Interceptors":                    func(c *sarama.Config) { c.Producer.Interceptors = []sarama.ProducerInterceptor{nil} },
		"Producer.Retry.Backoff":                   func(c *sarama.Config) { c.Producer.Retry.Backoff = 0 },
		"Producer.Transaction.ID":                  func(c *sarama.Config) { c.Producer.Transaction.ID = "id" },
	} {
		broker.Configure = configure
		wantRefused(t, broker, "this value of "+setting+" is refused")
	}
	broker.Configure = func(c *sarama.Config) { c.Net.DialTimeout = 0 }
	wantRefused(t, broker, "Net.DialTimeout must be > 0")

	broker.Configure = func(*sarama.Config) {}
	newPublisher(t, broker)
}

func TestMistakesInBrokerAreNamed(t *testing.T) {
	_, working := newCluster(t)
	addrs := working.Addrs
	for text, broker := range map[string]kafka.Broker{
		"Addrs is empty":                   {},
		`"127.0.0.1" is not one host:port`: {Addrs: []string{"127.0.0.1"}},
		"is not one host:port":             {Addrs: []string{strings.Join(addrs, ",")}},
		`Rebalance is "sticky"`:            {Addrs: addrs, Rebalance: "sticky"},
		`SASL.Mechanism is "scram"`:        {Addrs: addrs, SASL: &kafka.SASL{Mechanism: "scram", User: "u", Password: "hunter2"}},
		"needs both a User and a Password": {Addrs: addrs, SASL: &kafka.SASL{Mechanism: kafka.Plain, Password: "hunter2"}},
	} {
		wantRefused(t, broker, text)
	}
}
