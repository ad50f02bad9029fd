package servers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

func TestKafka(t *testing.T) {
	t.Parallel()
	k, err := StartKafka(t.Context())
	must(t, err)
	closeLater(t, k)
	must(t, k.CreateTopic("open", 3, nil))

	t.Run("SASL", func(t *testing.T) {
		for _, m := range []sarama.SASLMechanism{
			sarama.SASLTypePlaintext, sarama.SASLTypeSCRAMSHA256, sarama.SASLTypeSCRAMSHA512,
		} {
			if _, err := produce(k.SASLAddr, saslConfig(k, m, k.Password), "open"); err != nil {
				t.Errorf("%s: %v", m, err)
			}
			_, err := produce(k.SASLAddr, saslConfig(k, m, "wrong"), "open")
			if !errors.Is(err, sarama.ErrSASLAuthenticationFailed) {
				t.Errorf("%s with a wrong password: got %v, want a refusal", m, err)
			}
		}
	})

	t.Run("mutual TLS", func(t *testing.T) {
		_, err := produce(k.MTLSAddr, producerConfig(k.MutualTLS()), "open")
		must(t, err)
		if _, err := produce(k.MTLSAddr, producerConfig(k.ClientTLS()), "open"); err == nil {
			t.Error("a client without a certificate was accepted")
		}
	})

	t.Run("ACL", func(t *testing.T) {
		must(t, k.CreateTopic("denied", 1, nil))
		admin, err := sarama.NewClusterAdmin([]string{k.Addr}, clientConfig())
		must(t, err)
		closeLater(t, admin)
		must(t, admin.CreateACLs([]*sarama.ResourceAcls{{
			Resource: sarama.Resource{
				ResourceType: sarama.AclResourceTopic, ResourceName: "denied", ResourcePatternType: sarama.AclPatternLiteral,
			},
			Acls: []*sarama.Acl{{
				Principal: "User:" + k.User, Host: "*", Operation: sarama.AclOperationWrite, PermissionType: sarama.AclPermissionDeny,
			}},
		}}))
		must(t, poll(t.Context(), func(context.Context) error {
			_, err := produce(k.SASLAddr, saslConfig(k, sarama.SASLTypePlaintext, k.Password), "denied")
			if !errors.Is(err, sarama.ErrTopicAuthorizationFailed) {
				return errors.Join(errors.New("not denied"), err)
			}
			return nil
		}))
		_, err = produce(k.Addr, producerConfig(nil), "denied")
		must(t, err)
	})

	t.Run("compaction", func(t *testing.T) {
		must(t, k.CreateTopic("compact", 1, map[string]string{"cleanup.policy": "compact", "segment.ms": "50"}))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second) // Kafka's default pause is 15 s.
		defer cancel()
		must(t, poll(ctx, func(context.Context) error {
			if _, err := produce(k.Addr, producerConfig(nil), "compact"); err != nil {
				return err
			}
			if firstOffset(t, k, "compact") == 0 {
				return errors.New("the first record is still there")
			}
			return nil
		}))
	})

	t.Run("freeze", func(t *testing.T) {
		must(t, k.Freeze(t.Context()))
		c := producerConfig(nil)
		c.Net.ReadTimeout = 300 * time.Millisecond
		if _, err := produce(k.Addr, c, "open"); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v, want a read timeout", err)
		}
		must(t, k.Thaw(t.Context()))
	})

	t.Run("restart", func(t *testing.T) {
		before, err := produce(k.Addr, producerConfig(nil), "open")
		must(t, err)
		must(t, k.Restart(t.Context()))
		after, err := produce(k.SASLAddr, saslConfig(k, sarama.SASLTypeSCRAMSHA512, k.Password), "open")
		must(t, err)
		if after != before+1 {
			t.Errorf("offset after the restart = %d, want %d", after, before+1)
		}
	})

	must(t, k.Freeze(t.Context())) // Close must cope with a frozen broker.
}

// produce writes a record with a fixed key. It never retries, so it also checks
// that the broker was ready.
func produce(addr string, c *sarama.Config, topic string) (offset int64, err error) {
	p, err := sarama.NewSyncProducer([]string{addr}, c)
	if err != nil {
		return 0, fmt.Errorf("connect: %w", err)
	}
	defer p.Close()
	_, offset, err = p.SendMessage(&sarama.ProducerMessage{
		Topic: topic, Key: sarama.StringEncoder("key"), Value: sarama.StringEncoder("value"),
	})
	return offset, err
}

func firstOffset(t *testing.T, k *Kafka, topic string) int64 {
	t.Helper()
	config := clientConfig()
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	c, err := sarama.NewConsumer([]string{k.Addr}, config)
	must(t, err)
	defer c.Close()
	p, err := c.ConsumePartition(topic, 0, sarama.OffsetOldest)
	must(t, err)
	defer p.Close()
	return (<-p.Messages()).Offset
}

func producerConfig(tlsConfig *tls.Config) *sarama.Config {
	c := clientConfig()
	c.Metadata.Retry.Max, c.Producer.Retry.Max = 0, 0
	c.Producer.RequiredAcks = sarama.WaitForAll
	c.Producer.Return.Successes = true
	c.Net.TLS.Enable, c.Net.TLS.Config = tlsConfig != nil, tlsConfig
	return c
}

func saslConfig(k *Kafka, m sarama.SASLMechanism, password string) *sarama.Config {
	c := producerConfig(k.ClientTLS())
	c.Net.SASL.Enable, c.Net.SASL.Mechanism = true, m
	c.Net.SASL.User, c.Net.SASL.Password = k.User, password
	c.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
		if m == sarama.SASLTypeSCRAMSHA256 {
			return &scramClient{hash: scram.SHA256}
		}
		return &scramClient{hash: scram.SHA512}
	}
	return c
}

type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (s *scramClient) Begin(user, password, authzID string) error {
	c, err := s.hash.NewClient(user, password, authzID)
	if err != nil {
		return err
	}
	s.ClientConversation = c.NewConversation()
	return nil
}
