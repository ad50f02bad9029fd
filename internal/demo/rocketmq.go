package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/internal/remoting"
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

type rocketMQEndpoint struct {
	NameServer string
	LockLease  time.Duration
}

func (e rocketMQEndpoint) adapter() rocketmq.Broker {
	return rocketmq.Broker{NameServers: []string{e.NameServer}, LockLease: e.LockLease}
}

type rocketMQBroker struct {
	rocketMQEndpoint
	*rocketmq.Publisher
	name  string
	admin remoting.Client
	// masters are the brokers on which the topic may exist.
	masters []string
}

func openRocketMQ(ctx context.Context, config Config, name string) (_ broker, err error) {
	b := &rocketMQBroker{rocketMQEndpoint: rocketMQEndpoint{config.RocketMQ, cmp.Or(config.LockLease, time.Minute)}, name: name}
	if b.Publisher, err = b.adapter().NewPublisher(ctx); err != nil {
		return nil, err
	}
	if err := b.createTopic(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("creating topic %s through name server %s: %w", name, b.NameServer, err), b.close())
	}
	return b, nil
}

func (b *rocketMQBroker) endpoint() endpoint { return endpoint{RocketMQ: &b.rocketMQEndpoint} }

func (b *rocketMQBroker) traits() traits {
	return traits{
		where:     b.NameServer + " (RocketMQ name server)",
		layout:    fmt.Sprintf("%d queues on each broker", partitions),
		afterKill: fmt.Sprintf("its queues wait out the %g s lock lease", b.LockLease.Seconds()),
		stall:     b.LockLease + heartbeatInterval,
	}
}

// masterAddr finds the brokers with id 0 in the cluster info, which is not JSON: its numeric keys are bare.
var masterAddr = regexp.MustCompile(`[{,]\s*"?0"?\s*:\s*"([^"]+)"`)

// createTopic returns once the name server routes it to every master.
func (b *rocketMQBroker) createTopic(ctx context.Context) error {
	info, err := b.admin.Call(ctx, b.NameServer, getClusterInfo, nil, nil)
	if err != nil {
		return err
	}
	for _, match := range masterAddr.FindAllStringSubmatch(string(info.Body), -1) {
		// An interrupt must not leave it open whether the broker has the topic.
		if err := b.admin.CreateTopic(context.WithoutCancel(ctx), match[1], b.name, partitions); err != nil {
			return fmt.Errorf("broker %w", err)
		}
		b.masters = append(b.masters, match[1])
	}
	if len(b.masters) == 0 {
		return errors.New("it knows no master broker")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errors.New("its brokers did not register it"))
	defer cancel()
	for {
		route, err := b.admin.Route(ctx, b.NameServer, b.name)
		if err != nil && !remoting.Refused(err, remoting.NoTopic) || len(route.Masters) == len(b.masters) {
			return err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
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
	retries := "%RETRY%" + b.name
	b.endLongPolls(ctx, b.name)
	b.endLongPolls(ctx, retries)
	for _, topic := range []string{b.name, retries, "%DLQ%" + b.name} {
		for _, addr := range b.masters {
			remove("topic "+topic, addr, deleteTopicInBroker, map[string]string{"topic": topic})
		}
		remove("topic "+topic, b.NameServer, deleteTopicInNameServer, map[string]string{"topic": topic})
	}
	for _, addr := range b.masters {
		remove("group "+b.name, addr, deleteGroup, map[string]string{"groupName": b.name, "cleanOffset": "true"})
	}
	return errors.Join(errs...)
}

// endLongPolls sends a message to each queue. A broker keeps the pulls of
// workers that are gone, and one that it served later would create the group anew.
func (b *rocketMQBroker) endLongPolls(ctx context.Context, topic string) {
	route, _ := b.admin.Route(ctx, b.NameServer, topic) // without a route nobody has pulled
	for _, q := range route.Writable {
		if b.admin.Send(ctx, route.Masters[q.Broker], q, remoting.Record{Body: []byte("end"), BornMillis: time.Now().UnixMilli()}) != nil {
			return // the deletions report a broker that is down
		}
	}
}
