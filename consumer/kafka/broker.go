// Package kafka connects package consumer to Apache Kafka 2.4 or later, through
// IBM/sarama. It speaks the classic group protocol, so a group can mix it with
// Java, franz-go and plain sarama members.
package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/safetext"
)

// Broker describes a Kafka cluster. Only Addrs is required. Give it to
// consumer.New, or call [Broker.NewPublisher].
type Broker struct {
	// Addrs are the bootstrap brokers, as host:port.
	Addrs []string
	// TLS turns on TLS. Give it a certificate for mutual TLS.
	TLS *tls.Config
	// SASL turns on authentication.
	SASL *SASL
	// Rebalance defaults to [Cooperative].
	Rebalance Rebalance
	// StartAtNewest makes a group that has no stored offset for a partition skip
	// what is already in it. Default: start at the oldest record.
	StartAtNewest bool
	// HaltOnOutOfRange stops the consumer with an error when its position is no
	// longer in the log. Default: log the range as an error, and go on from the oldest record.
	HaltOnOutOfRange bool
	// Configure adjusts other sarama settings, such as timeouts, compression or
	// another SASL mechanism. A setting that would break a guarantee is refused by name.
	Configure func(*sarama.Config)
}

// SASL is a user name and password. Use it with TLS: PLAIN sends the password as it is.
type SASL struct {
	Mechanism Mechanism
	User      string
	Password  string
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The mechanisms that take a user name and password.
const (
	Plain       Mechanism = "PLAIN"
	SCRAMSHA256 Mechanism = "SCRAM-SHA-256"
	SCRAMSHA512 Mechanism = "SCRAM-SHA-512"
)

// Rebalance is the way in which a group moves partitions between its members.
type Rebalance string

const (
	// Cooperative moves only the partitions that must move (cooperative-sticky).
	Cooperative Rebalance = "cooperative"
	// Eager drains every partition at each rebalance (range, round-robin or sticky).
	Eager Rebalance = "eager"
	// Both joins either kind of group. Deploy it to every member of an eager
	// group, and then Cooperative, to migrate without stopping.
	Both Rebalance = "both"
)

func (r Rebalance) strategies() []sarama.BalanceStrategy {
	cooperative := []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	eager := []sarama.BalanceStrategy{sarama.NewBalanceStrategyRange(), sarama.NewBalanceStrategyRoundRobin(), sarama.NewBalanceStrategySticky()}
	return map[Rebalance][]sarama.BalanceStrategy{
		"": cooperative, Cooperative: cooperative, Eager: eager, Both: slices.Concat(cooperative, eager),
	}[r]
}

// rehearse points b at the drill's broker. Its credentials go to no other cluster than its own.
func (b *Broker) rehearse(d *drill.Drill) error {
	same, err := d.Redirect(drill.Kafka, &b.Addrs)
	configure := b.Configure
	b.StartAtNewest, b.Configure = false, func(c *sarama.Config) {
		if configure != nil {
			configure(c)
		}
		c.Consumer.Group.InstanceId = "" // the replicas share an environment, and would fence each other
		if !same {
			c.Net.TLS.Enable, c.Net.TLS.Config, c.Net.SASL.Enable, c.Net.Proxy.Enable = false, nil, false, false
		}
	}
	if !same {
		b.SASL = nil
	}
	return err
}

// config returns the sarama settings, or all that is wrong with them. Every
// connection needs them, so this is also where a drill replaces b's addresses.
func (b *Broker) config() (*sarama.Config, error) {
	if d := drill.Current(); d != nil {
		if err := b.rehearse(d); err != nil {
			return nil, err
		}
	}
	c := sarama.NewConfig()
	c.ClientID = "lastcall"
	c.Net.DialTimeout = 10 * time.Second
	c.Net.TLS.Enable, c.Net.TLS.Config = b.TLS != nil, b.TLS
	c.Metadata.Full = false
	c.Metadata.AllowAutoTopicCreation = false
	c.Metadata.RefreshFrequency = 30 * time.Second

	c.Consumer.IsolationLevel = sarama.ReadCommitted
	c.Consumer.MaxWaitTime = 100 * time.Millisecond
	c.Consumer.Fetch.MaxBytes = 16 << 20
	c.Consumer.Offsets.AutoCommit.Enable = false
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	if b.StartAtNewest {
		c.Consumer.Offsets.Initial = sarama.OffsetNewest
	}
	// Heartbeats are how a member learns of a rebalance, so they set the pace of a handover.
	c.Consumer.Group.Heartbeat.Interval = 100 * time.Millisecond
	c.Consumer.Group.Session.Timeout = 15 * time.Second
	c.Consumer.Group.Rebalance.GroupStrategies = nil

	c.Net.MaxOpenRequests = 1
	c.Producer.RequiredAcks = sarama.WaitForAll
	c.Producer.Idempotent = true
	c.Producer.Retry.Max = 120
	c.Producer.Retry.Backoff = 250 * time.Millisecond
	c.Producer.Partitioner = sarama.NewMurmur2Partitioner

	errs := b.mistakes()
	if b.SASL != nil {
		errs = append(errs, b.SASL.apply(c))
	}
	if b.Configure != nil {
		b.Configure(c)
		errs = append(errs, refusedSettings(c)...)
	}
	c.Consumer.Group.Rebalance.GroupStrategies = b.Rebalance.strategies()
	err := errors.Join(errs...)
	if err == nil {
		err = c.Validate()
	}
	return c, err
}

func (b Broker) mistakes() (errs []error) {
	if len(b.Addrs) == 0 {
		errs = append(errs, errors.New("kafka: Addrs is empty"))
	}
	for _, addr := range b.Addrs {
		if _, port, err := net.SplitHostPort(addr); err != nil || port == "" || strings.Contains(addr, "@") {
			errs = append(errs, fmt.Errorf("kafka: address %q is not one host:port", safetext.Address(addr)))
		}
	}
	if b.Rebalance.strategies() == nil {
		errs = append(errs, fmt.Errorf("kafka: Rebalance is %q; it must be cooperative, eager or both", b.Rebalance))
	}
	return errs
}

func refusedSettings(c *sarama.Config) (errs []error) {
	group := c.Consumer.Group
	for _, s := range []struct {
		refused         bool
		setting, reason string
	}{
		{!c.Version.IsAtLeast(sarama.V2_4_0_0), "Version", "it must be at least 2.4"},
		{!c.ApiVersionsRequest, "ApiVersionsRequest", "requests must be matched to the broker's version"},
		{c.Metadata.AllowAutoTopicCreation, "Metadata.AllowAutoTopicCreation", "a misspelt topic would be created and look empty"},
		{c.Metadata.RefreshFrequency <= 0, "Metadata.RefreshFrequency", "added partitions would never be consumed"},
		{c.Net.ResolveCanonicalBootstrapServers, "Net.ResolveCanonicalBootstrapServers", "it is not supported; list the brokers' names"},
		{c.RackID != "", "RackID", "fetching from followers is not supported"},
		{c.Consumer.Offsets.AutoCommit.Enable, "Consumer.Offsets.AutoCommit.Enable", "offsets are committed only after their handlers"},
		{c.Consumer.Fetch.Max != 0, "Consumer.Fetch.Max", "a larger record would be skipped"},
		{len(c.Consumer.Interceptors) > 0, "Consumer.Interceptors", "they are not run; use consumer.Middleware"},
		{!group.ResetInvalidOffsets, "Consumer.Group.ResetInvalidOffsets", "use Broker.HaltOnOutOfRange"},
		{group.Rebalance.Strategy != nil || group.Rebalance.GroupStrategies != nil, "Consumer.Group.Rebalance.GroupStrategies", "use Broker.Rebalance"},
		{3*group.Heartbeat.Interval > group.Session.Timeout, "Consumer.Group.Heartbeat.Interval", "it must be at most a third of Session.Timeout"},
		{group.Rebalance.Timeout < max(time.Second, 3*group.Heartbeat.Interval), "Consumer.Group.Rebalance.Timeout", "a drain needs at least 1s, and three heartbeats"},
		{c.Producer.RequiredAcks != sarama.WaitForAll, "Producer.RequiredAcks", "a confirmed write could be lost"},
		{!c.Producer.Idempotent, "Producer.Idempotent", "retries would repeat and reorder messages"},
		{c.Net.MaxOpenRequests != 1, "Net.MaxOpenRequests", "retries would reorder messages"},
		{len(c.Producer.Interceptors) > 0, "Producer.Interceptors", "they are not run; wrap the Publisher"},
		{c.Producer.Retry.Backoff <= 0, "Producer.Retry.Backoff", "it paces retries and, times Producer.Retry.Max, limits them"},
		{c.Producer.Transaction.ID != "", "Producer.Transaction.ID", "writes are not made in Kafka transactions"},
	} {
		if s.refused {
			errs = append(errs, fmt.Errorf("kafka: Configure: this value of %s is refused: %s", s.setting, s.reason))
		}
	}
	return errs
}

func (s SASL) apply(c *sarama.Config) error {
	sasl := &c.Net.SASL
	sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, sarama.SASLMechanism(s.Mechanism), s.User, s.Password
	hash, isSCRAM := map[Mechanism]scram.HashGeneratorFcn{SCRAMSHA256: scram.SHA256, SCRAMSHA512: scram.SHA512}[s.Mechanism]
	switch {
	case !isSCRAM && s.Mechanism != Plain:
		return fmt.Errorf("kafka: SASL.Mechanism is %q; it must be %s, %s or %s", s.Mechanism, Plain, SCRAMSHA256, SCRAMSHA512)
	case s.User == "" || s.Password == "":
		return errors.New("kafka: SASL needs both a User and a Password")
	case isSCRAM:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hash} }
	}
	return nil
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// Begin passes the credentials on without SASLprep, as Kafka stores them. That
// also keeps the password out of errors, which SASLprep's would quote.
func (c *scramClient) Begin(user, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}
