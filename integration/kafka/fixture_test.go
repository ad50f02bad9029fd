package kafka_test

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer/kafka"
)

// fixture is a topic and a group of one name. It reaches them through plain
// sarama, so that what it writes and sees does not depend on the adapter.
type fixture struct {
	t          *testing.T
	name       string
	partitions int
	// broker and stopTimeout are for the members that are started from now on.
	broker      kafka.Broker
	stopTimeout time.Duration

	client   sarama.Client
	admin    sarama.ClusterAdmin
	producer sarama.SyncProducer
}

func newFixture(t *testing.T, partitions int, settings map[string]string) *fixture {
	t.Helper()
	f := &fixture{t: t, name: uniqueName(), partitions: partitions, broker: kafka.Broker{Addrs: []string{server.Addr}}, stopTimeout: patience}
	must(t, server.CreateTopic(f.name, partitions, settings))
	var err error
	f.client, err = sarama.NewClient([]string{server.Addr}, saramaConfig())
	must(t, err)
	t.Cleanup(func() { _ = f.client.Close() })
	f.admin, err = sarama.NewClusterAdminFromClient(f.client)
	must(t, err)
	f.producer = f.newProducer(func(*sarama.Config) {})
	return f
}

func uniqueName() string { return "t-" + strings.ToLower(rand.Text()[:8]) }

func saramaConfig() *sarama.Config {
	c := sarama.NewConfig()
	c.Metadata.Full = false
	c.Consumer.MaxWaitTime = 50 * time.Millisecond
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	c.Producer.Return.Successes = true
	c.Producer.RequiredAcks = sarama.WaitForAll
	c.Producer.Partitioner = sarama.NewManualPartitioner
	c.Net.MaxOpenRequests = 1
	return c
}

func (f *fixture) newProducer(configure func(*sarama.Config)) sarama.SyncProducer {
	f.t.Helper()
	config := saramaConfig()
	configure(config)
	producer, err := sarama.NewSyncProducer([]string{server.Addr}, config)
	must(f.t, err)
	f.t.Cleanup(func() { _ = producer.Close() })
	return producer
}

func (f *fixture) deadLetterTopic() string { return f.name + ".dlq" }

// records returns the numbers from..to-1. They go round the partitions, and
// round 1,200 keys unless keyOf gives them a key.
func (f *fixture) records(from, to int, keyOf func(int) string) (records []*sarama.ProducerMessage) {
	for n := from; n < to; n++ {
		key := strconv.Itoa(n % 1200)
		if keyOf != nil && keyOf(n) != "" {
			key = keyOf(n)
		}
		records = append(records, &sarama.ProducerMessage{
			Topic: f.name, Partition: int32(n % f.partitions), Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(strconv.Itoa(n)),
		})
	}
	return records
}

func (f *fixture) fill(from, to int) { f.t.Helper(); f.fillKeyed(from, to, nil) }

func (f *fixture) fillKeyed(from, to int, keyOf func(int) string) {
	f.t.Helper()
	must(f.t, f.producer.SendMessages(f.records(from, to, keyOf)))
}

// sharing gives the listed numbers one key.
func sharing(key string, numbers ...int) func(int) string {
	keys := map[int]string{}
	for _, n := range numbers {
		keys[n] = key
	}
	return func(n int) string { return keys[n] }
}

// trickle writes numbers from zero up, until the function that it returns is called for their count.
func (f *fixture) trickle() (end func() int) {
	stop, total := make(chan struct{}), make(chan int)
	go func() {
		const step = 12
		for n := 0; ; n += step {
			select {
			case <-stop:
				total <- n
				return
			case <-time.After(20 * time.Millisecond):
			}
			if err := f.producer.SendMessages(f.records(n, n+step, func(n int) string { return strconv.Itoa(n % 24) })); err != nil {
				f.t.Error(err)
			}
		}
	}()
	end = sync.OnceValue(func() int { close(stop); return <-total })
	f.t.Cleanup(func() { end() })
	return end
}

// committed returns the group's stored offset for partition 0, or -1.
func (f *fixture) committed() int64 {
	f.t.Helper()
	response, err := f.admin.ListConsumerGroupOffsets(f.name, map[string][]int32{f.name: {0}})
	must(f.t, err)
	return response.GetBlock(f.name, 0).Offset
}

func (f *fixture) awaitCommitted(offset int64) {
	f.t.Helper()
	eventually(f.t, "offset "+strconv.FormatInt(offset, 10)+" to be committed", func() bool { return f.committed() == offset })
}

func (f *fixture) group() *sarama.GroupDescription {
	f.t.Helper()
	groups, err := f.admin.DescribeConsumerGroups([]string{f.name})
	must(f.t, err)
	return groups[0]
}

// end returns the offset that the next record of a topic's partition 0 will get.
func (f *fixture) end(topic string) int64 {
	f.t.Helper()
	end, err := f.client.GetOffset(topic, 0, sarama.OffsetNewest)
	must(f.t, err)
	return end
}

// read returns the first record from offset up in a topic's partition 0.
func (f *fixture) read(topic string, offset int64) *sarama.ConsumerMessage {
	f.t.Helper()
	reader, err := sarama.NewConsumerFromClient(f.client)
	must(f.t, err)
	defer reader.Close()
	partition, err := reader.ConsumePartition(topic, 0, offset)
	must(f.t, err)
	defer partition.Close()
	return receive(f.t, "a record of "+topic, partition.Messages())
}

// tune adds a change of sarama's settings for the members that are started from now on.
func (f *fixture) tune(change func(*sarama.Config)) { f.broker = tuned(f.broker, change) }

func tuned(b kafka.Broker, change func(*sarama.Config)) kafka.Broker {
	earlier := b.Configure
	b.Configure = func(c *sarama.Config) {
		if earlier != nil {
			earlier(c)
		}
		change(c)
	}
	return b
}

func saslBroker(mechanism kafka.Mechanism) kafka.Broker {
	return kafka.Broker{
		Addrs: []string{server.SASLAddr}, TLS: server.ClientTLS(),
		SASL: &kafka.SASL{Mechanism: mechanism, User: server.User, Password: server.Password},
	}
}

// deny lets the SASL user do anything to a resource but the operation. It returns the function that lifts that.
func (f *fixture) deny(kind sarama.AclResourceType, name string, operation sarama.AclOperation) (lift func()) {
	f.t.Helper()
	user := "User:" + server.User
	filter := sarama.AclFilter{
		ResourceType: kind, ResourceName: &name, ResourcePatternTypeFilter: sarama.AclPatternLiteral,
		Operation: sarama.AclOperationAny, PermissionType: sarama.AclPermissionAny,
	}
	must(f.t, f.admin.CreateACLs([]*sarama.ResourceAcls{{
		Resource: sarama.Resource{ResourceType: kind, ResourceName: name, ResourcePatternType: sarama.AclPatternLiteral},
		Acls: []*sarama.Acl{
			{Principal: user, Host: "*", Operation: sarama.AclOperationAll, PermissionType: sarama.AclPermissionAllow},
			{Principal: user, Host: "*", Operation: operation, PermissionType: sarama.AclPermissionDeny},
		},
	}}))
	eventually(f.t, "the ACLs to apply", func() bool {
		listed, err := f.admin.ListAcls(filter)
		return err == nil && len(listed) == 1 && len(listed[0].Acls) == 2
	})
	return sync.OnceFunc(func() {
		_, err := f.admin.DeleteACL(filter, false)
		must(f.t, err)
		eventually(f.t, "the ACLs to go", func() bool {
			listed, err := f.admin.ListAcls(filter)
			return err == nil && len(listed) == 0
		})
	})
}
