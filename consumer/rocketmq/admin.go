package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/remoting"
)

// toolsGroup exists on every broker for reading from outside, as mqadmin does.
const toolsGroup = "TOOLS_CONSUMER"

// admin reads topics and offsets from outside any group. replay.go has its writes.
type admin struct {
	*publisher
	stages map[operator.Target][]remoting.Queue
}

// Admin connects the lastcall command. Other programs have no use for it.
func (b Broker) Admin(ctx context.Context) (operator.Admin, error) {
	c, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &admin{publisher: newPublisher(b, c), stages: map[operator.Target][]remoting.Queue{}}, nil
}

func (a *admin) Close() { a.cluster.Close() }

// unqualify undoes [Broker.qualify].
func (b Broker) unqualify(name string) string {
	for _, kind := range []string{retryPrefix, deadLetterPrefix} {
		if group, ok := strings.CutPrefix(name, kind); ok {
			return kind + b.unqualify(group)
		}
	}
	if b.Namespace == "" {
		return name
	}
	return strings.TrimPrefix(name, b.Namespace+"%")
}

func (a *admin) queue(p operator.Partition) remoting.Queue {
	cut := strings.LastIndexByte(p.Name, ':')
	id, _ := strconv.Atoi(p.Name[cut+1:])
	return remoting.Queue{Topic: a.broker.qualify(p.Topic), Broker: p.Name[:cut], ID: id}
}

func (a *admin) topicsOf(ctx context.Context, group string) (topics []string, err error) {
	var masters map[string]string
	for _, nameServer := range a.broker.NameServers {
		if masters, err = a.cluster.Masters(ctx, nameServer); err == nil {
			break
		}
	}
	for name, addr := range masters {
		if addr == "" {
			return nil, fmt.Errorf("broker %q has no master", name)
		}
		found, err := a.cluster.TopicsOf(ctx, addr, group)
		if err != nil {
			return nil, err
		}
		topics = append(topics, found...)
	}
	slices.Sort(topics)
	return slices.Compact(topics), err
}

func (a *admin) Positions(ctx context.Context, group string) (positions []operator.Position, _ error) {
	group = a.broker.qualify(group)
	topics, err := a.topicsOf(ctx, group)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		partitions, err := a.Partitions(ctx, a.broker.unqualify(topic))
		if err != nil && !errors.Is(err, operator.ErrNoTopic) {
			return nil, fmt.Errorf("topic %q: %w", topic, err)
		}
		for _, p := range partitions {
			position, q := operator.Position{Partition: p}, a.queue(p)
			err := a.cluster.onMaster(ctx, q, func(addr string) error {
				offset, err := a.cluster.Committed(ctx, addr, group, q)
				if err == nil {
					position.Committed = &offset
				}
				return err
			})
			if err != nil && !remoting.Refused(err, remoting.NoOffset) {
				return nil, fmt.Errorf("topic %q: %w", topic, err)
			}
			positions = append(positions, position)
		}
	}
	return positions, nil
}

func (a *admin) Partitions(ctx context.Context, topic string) (partitions []operator.Partition, _ error) {
	name := a.broker.qualify(topic)
	route, err := a.cluster.route(ctx, name)
	if errors.Is(err, errNoTopic) || !validName.MatchString(name) {
		return nil, operator.ErrNoTopic
	} else if err != nil {
		return nil, err
	}
	for _, q := range route.Writable {
		if !slices.Contains(route.Readable, q) {
			return nil, fmt.Errorf("it is write-only on %s; mend that with: mqadmin updateTopicPerm -n %s -b %s -t '%s' -p 6",
				q.Broker, a.broker.NameServers[0], route.Masters[q.Broker], name)
		}
	}
	for _, q := range route.Readable {
		p := operator.Partition{Topic: topic, Name: q.Broker + ":" + strconv.Itoa(q.ID)}
		err := a.cluster.onMaster(ctx, q, func(addr string) (err error) {
			if p.Oldest, err = a.cluster.Oldest(ctx, addr, q); err == nil {
				p.End, err = a.cluster.End(ctx, addr, q)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		p.Oldest = max(p.Oldest, 0) // a queue that was never written has -1
		partitions = append(partitions, p)
	}
	return partitions, nil
}

func (a *admin) pull(ctx context.Context, q remoting.Queue, offset int64) (remoting.Pulled, error) {
	return a.cluster.pull(ctx, remoting.Pull{Group: toolsGroup, Queue: q, Offset: offset, Most: pullSize, FilterType: "TAG", Filter: "*", Wait: time.Second})
}

func (a *admin) Read(ctx context.Context, p operator.Partition, offset int64) ([]consumer.Message, int64, error) {
	pulled, err := a.pull(ctx, a.queue(p), offset)
	if err != nil {
		return nil, 0, err
	}
	if pulled.Next <= offset {
		return nil, 0, fmt.Errorf("nothing can be read at offset %d", offset)
	}
	messages := make([]consumer.Message, len(pulled.Messages))
	for i := range messages {
		messages[i], _ = toMessage(&pulled.Messages[i], p.Topic, 0) // a body that cannot be decompressed stays as a handler got it
		if group, ok := strings.CutPrefix(p.Topic, deadLetterPrefix); ok && messages[i].Header(consumer.HeaderVersion) == nil {
			a.describeForeign(&messages[i], &pulled.Messages[i], group)
		}
	}
	return messages, pulled.Next, nil
}

// describeForeign puts what the broker knows of a dead letter of its own into headers.
func (a *admin) describeForeign(m *consumer.Message, stored *remoting.Stored, group string) {
	add := func(name, value string) {
		if value != "" && m.Header(name) == nil {
			m.Headers = append(m.Headers, consumer.Header{Key: name, Value: []byte(value)})
		}
	}
	add(consumer.HeaderOriginTopic, a.broker.unqualify(stored.Property(primitive.PropertyRetryTopic)))
	add(consumer.HeaderGroup, group)
	add(consumer.HeaderAttempts, strconv.Itoa(int(stored.Reconsumes)))
	add(consumer.HeaderFailedAt, time.UnixMilli(stored.StoredMillis).UTC().Format(time.RFC3339Nano))
}

func (*admin) DeadLetterTopic(of operator.Target) string {
	if of.Group == "" {
		return ""
	}
	return deadLetterPrefix + of.Group
}
