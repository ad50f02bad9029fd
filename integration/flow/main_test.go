// Package flow_test proves the outage breaker, durable retry and the isolation of a fatal message on both real brokers.
package flow_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/config"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/integration/servers"
)

const (
	// patience bounds every wait. It is far above what a loaded machine needs.
	patience = 3 * time.Minute
	// lease is how long a dead member's partitions wait.
	lease = 3 * time.Second
)

var (
	kafkaServer  *servers.Kafka
	rocketServer *servers.RocketMQ
)

func TestMain(m *testing.M) {
	if os.Getenv(fatalTopicVariable) != "" {
		log.Fatal(workUntilFatalMessage())
	}
	servers.Main(m, 8,
		servers.Into(&kafkaServer, servers.StartKafka),
		servers.Into(&rocketServer, servers.RocketMQConfig{LockLease: lease}.Start),
	)
}

var systems = []string{"kafka", "rocketmq"}

func adapter(system, addr string) config.Broker {
	if system == "kafka" {
		return kafka.Broker{Addrs: []string{addr}, Configure: func(c *sarama.Config) { c.Consumer.Group.Session.Timeout = lease }}
	}
	return rocketmq.Broker{NameServers: []string{addr}, LockLease: lease}
}

// topic is also the name of its group. Its dead letters are watched from the start.
type topic struct {
	*testing.T
	name, system, addr string
	deadLetters        journal
}

func newTopic(t *testing.T, system string, partitions int) *topic {
	p := &topic{T: t, name: "t-" + rand.Text()[:8], system: system, addr: rocketServer.Addr}
	create := rocketServer.CreateTopic
	if system == "kafka" {
		p.addr, create = kafkaServer.Addr, func(name string, n int) error { return kafkaServer.CreateTopic(name, n, nil) }
	}
	p.must(create(p.name, partitions))
	p.must(create(deadLetterTopic(p.name), 1))
	p.run(p.name+"-watcher", consumer.Topic{Name: deadLetterTopic(p.name), Handler: p.deadLetters.add})
	return p
}

func deadLetterTopic(name string) string { return name + "-dead" }

// send publishes the numbers from 0 to n-1, which go round the given number of keys.
func (p *topic) send(n, keys int) {
	publisher, err := adapter(p.system, p.addr).NewPublisher(p.Context())
	p.must(err)
	messages := make([]consumer.Message, n)
	for i := range messages {
		messages[i] = consumer.Message{Topic: p.name, Key: []byte(strconv.Itoa(i % keys)), Value: []byte(strconv.Itoa(i))}
	}
	p.must(errors.Join(publisher.Publish(p.Context(), messages...), publisher.Close()))
}

func (p *topic) start(settings consumer.Topic) (_ *consumer.Consumer, stop func()) {
	settings.Name, settings.DeadLetterTopic = p.name, deadLetterTopic(p.name)
	return p.run(p.name, settings)
}

// run returns a stop that fails the test unless it is clean. The test's end calls it too.
func (p *topic) run(group string, settings consumer.Topic) (_ *consumer.Consumer, stop func()) {
	logger := slog.New(slog.NewTextHandler(p.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	c, err := consumer.New(adapter(p.system, p.addr), consumer.Config{Group: group, Topics: []consumer.Topic{settings}, Logger: logger})
	p.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Run(ctx); err != nil {
			p.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	p.Cleanup(stop)
	return c, stop
}

func (p *topic) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *topic) eventually(what string, holds func() bool) {
	p.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			p.Fatalf("timed out waiting for %s", what)
		}
	}
}

// journal records calls of a handler. It gives each message the time of the call.
type journal struct {
	mu       sync.Mutex
	messages []consumer.Message
}

func (j *journal) add(_ context.Context, m *consumer.Message) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	m.Time = time.Now()
	j.messages = append(j.messages, *m)
	return nil
}

func (j *journal) all() []consumer.Message {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.messages)
}
