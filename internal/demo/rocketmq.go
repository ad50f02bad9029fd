package demo

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/remoting"
	"github.com/lastcall/lastcall/internal/wait"
)

// The requests that only a rig sends.
const (
	getClusterInfo          = 106
	deleteGroup             = 207
	deleteTopicInBroker     = 215
	deleteTopicInNameServer = 216
)

// heartbeatInterval is how long a restarted broker may take to list a member again.
const heartbeatInterval = 30 * time.Second

type rocketMQBroker struct {
	consumer.PublishCloser
	nameServers []string
	// nameServer is the one that is asked and told.
	nameServer string
	lockLease  time.Duration
	admin      remoting.Client
	// These may exist, on those brokers.
	groups, topics, masters []string
}

func openRocketMQ(ctx context.Context, cluster rocketmq.Broker) (broker, error) {
	cluster.Namespace = "" // as in the workers
	publisher, err := cluster.NewPublisher(ctx)
	if err != nil {
		return nil, err
	}
	b := &rocketMQBroker{
		PublishCloser: publisher, nameServers: cluster.NameServers, nameServer: cluster.NameServers[0], lockLease: cmp.Or(cluster.LockLease, time.Minute),
		admin: remoting.Client{AccessKey: cluster.AccessKey, SecretKey: cluster.SecretKey},
	}
	if cluster.UnverifiedTLS {
		b.admin.TLS = &tls.Config{InsecureSkipVerify: true} // as the option's name says
	}
	return b, nil
}

func (b *rocketMQBroker) traits() traits {
	return traits{
		system: drill.RocketMQ, addrs: b.nameServers, patience: b.lockLease,
		where:     b.nameServer + " (RocketMQ name server)",
		layout:    fmt.Sprintf("%d queues on each broker", partitions),
		afterKill: fmt.Sprintf("its queues wait out the %g s lock lease", b.lockLease.Seconds()),
		stall:     b.lockLease + heartbeatInterval,
	}
}

func including(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// masterAddr finds the brokers with id 0 in the cluster info, which is not JSON: its numeric keys are bare.
var masterAddr = regexp.MustCompile(`[{,]\s*"?0"?\s*:\s*"([^"]+)"`)

// create returns once the name server routes the topic to every master.
func (b *rocketMQBroker) create(ctx context.Context, group, topic string) error {
	info, err := b.admin.Call(ctx, b.nameServer, getClusterInfo, nil, nil)
	if err != nil {
		return err
	}
	for _, match := range masterAddr.FindAllStringSubmatch(string(info.Body), -1) {
		// An interrupt must not leave it open whether the broker has the topic.
		if err := b.admin.CreateTopic(context.WithoutCancel(ctx), match[1], topic, partitions); err != nil {
			return fmt.Errorf("broker %w", err)
		}
		b.groups, b.topics, b.masters = including(b.groups, group), including(b.topics, topic), including(b.masters, match[1])
	}
	if len(b.masters) == 0 {
		return errors.New("it knows no master broker")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errors.New("its brokers did not register it"))
	defer cancel()
	for {
		route, err := b.admin.Route(ctx, b.nameServer, topic)
		if err != nil && !remoting.Refused(err, remoting.NoTopic) || len(route.Masters) == len(b.masters) {
			return err
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// close tells only the given name server. Any others learn from the brokers, as they are set to.
func (b *rocketMQBroker) close() error {
	_ = b.Close() // an unconfirmed write to a doomed topic is no loss
	defer b.admin.Close()
	if len(b.masters) == 0 {
		return nil
	}
	ctx := context.Background() // each call has its own timeout
	var errs []error
	remove := func(what, addr string, code int, fields map[string]string) {
		if _, err := b.admin.Call(ctx, addr, code, fields, nil); err != nil {
			errs = append(errs, fmt.Errorf("%s is left on %w", what, err))
		}
	}
	var deadLetters []string
	for _, group := range b.groups {
		b.topics, deadLetters = append(b.topics, "%RETRY%"+group), append(deadLetters, "%DLQ%"+group)
	}
	for _, topic := range b.topics {
		b.endLongPolls(ctx, topic)
	}
	for _, topic := range slices.Concat(b.topics, deadLetters) {
		for _, addr := range b.masters {
			remove("topic "+topic, addr, deleteTopicInBroker, map[string]string{"topic": topic})
		}
		remove("topic "+topic, b.nameServer, deleteTopicInNameServer, map[string]string{"topic": topic})
	}
	for _, addr := range b.masters {
		for _, group := range b.groups {
			remove("group "+group, addr, deleteGroup, map[string]string{"groupName": group, "cleanOffset": "true"})
		}
	}
	return errors.Join(errs...)
}

// endLongPolls sends a message to each queue. A broker keeps the pulls of
// workers that are gone, and one that it served later would create the group anew.
func (b *rocketMQBroker) endLongPolls(ctx context.Context, topic string) {
	route, _ := b.admin.Route(ctx, b.nameServer, topic) // without a route nobody has pulled
	for _, q := range route.Writable {
		if b.admin.Send(ctx, route.Masters[q.Broker], q, remoting.Record{Body: []byte("end"), BornMillis: time.Now().UnixMilli()}) != nil {
			return // the deletions report a broker that is down
		}
	}
}
