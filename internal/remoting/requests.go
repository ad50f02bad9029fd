package remoting

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
)

// The reply codes that callers act on.
const (
	Busy           = 2
	MessageIllegal = 13
	NoPermission   = 16
	NoTopic        = 17
	NoOffset       = 22
)

// Queue is one queue of a topic on one broker.
type Queue struct {
	Topic  string `json:"topic"`
	Broker string `json:"brokerName"`
	ID     int    `json:"queueId"`
}

func (q Queue) fields(group string) map[string]string {
	return map[string]string{"consumerGroup": group, "topic": q.Topic, "queueId": strconv.Itoa(q.ID), "bname": q.Broker}
}

// Route is where a topic lives.
type Route struct {
	// Masters has the address of each broker's master, where it has one.
	Masters map[string]string
	// Readable and Writable are in order of broker and id.
	Readable, Writable []Queue
}

// Route asks a name server about a topic.
func (c *Client) Route(ctx context.Context, nameServer, topic string) (Route, error) {
	reply, err := c.Call(ctx, nameServer, 105, map[string]string{"topic": topic, "acceptStandardJsonOnly": "true"}, nil)
	if err != nil {
		return Route{}, err
	}
	type queues struct {
		BrokerName                          string
		ReadQueueNums, WriteQueueNums, Perm uint16
	}
	var data struct {
		BrokerDatas []struct {
			BrokerName  string
			BrokerAddrs map[string]string
		}
		QueueDatas []queues
	}
	if err := json.Unmarshal(reply.Body, &data); err != nil {
		return Route{}, err
	}
	route := Route{Masters: map[string]string{}}
	for _, b := range data.BrokerDatas {
		if master := b.BrokerAddrs["0"]; master != "" {
			route.Masters[b.BrokerName] = master
		}
	}
	slices.SortFunc(data.QueueDatas, func(a, b queues) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	const write, read = 2, 4
	for _, d := range data.QueueDatas {
		for id := range max(d.ReadQueueNums, d.WriteQueueNums) {
			if d.Perm&read != 0 && id < d.ReadQueueNums {
				route.Readable = append(route.Readable, Queue{topic, d.BrokerName, int(id)})
			}
			if d.Perm&write != 0 && id < d.WriteQueueNums {
				route.Writable = append(route.Writable, Queue{topic, d.BrokerName, int(id)})
			}
		}
	}
	return route, nil
}

func (c *Client) callWithJSON(ctx context.Context, addr string, code int, body any) (Command, error) {
	text, err := json.Marshal(body)
	if err != nil {
		return Command{}, err
	}
	return c.Call(ctx, addr, code, nil, text)
}

func lockBody(group, clientID string, q Queue) any {
	return map[string]any{"consumerGroup": group, "clientId": clientID, "mqSet": []Queue{q}}
}

// Lock takes or renews a queue's lock, and reports whether it was granted.
func (c *Client) Lock(ctx context.Context, addr, group, clientID string, q Queue) (bool, error) {
	reply, err := c.callWithJSON(ctx, addr, 41, lockBody(group, clientID, q))
	if err != nil {
		return false, err
	}
	var granted struct{ LockOKMQSet []Queue }
	err = json.Unmarshal(reply.Body, &granted)
	return slices.Contains(granted.LockOKMQSet, q), err
}

// Unlock frees a queue's lock, if the client holds it.
func (c *Client) Unlock(ctx context.Context, addr, group, clientID string, q Queue) error {
	_, err := c.callWithJSON(ctx, addr, 42, lockBody(group, clientID, q))
	return err
}

func (c *Client) offset(ctx context.Context, addr string, code int, fields map[string]string) (int64, error) {
	reply, err := c.Call(ctx, addr, code, fields, nil)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(reply.Fields["offset"], 10, 64)
}

// Committed returns the group's offset, or a [NoOffset] refusal.
func (c *Client) Committed(ctx context.Context, addr, group string, q Queue) (int64, error) {
	fields := q.fields(group)
	fields["setZeroIfNotFound"] = "false"
	return c.offset(ctx, addr, 14, fields)
}

// Commit stores the group's offset.
func (c *Client) Commit(ctx context.Context, addr, group string, q Queue, offset int64) error {
	fields := q.fields(group)
	fields["commitOffset"] = strconv.FormatInt(offset, 10)
	_, err := c.Call(ctx, addr, 15, fields, nil)
	return err
}

// End returns the offset that the queue's next message will have.
func (c *Client) End(ctx context.Context, addr string, q Queue) (int64, error) {
	return c.offset(ctx, addr, 30, q.fields(""))
}

// SendBack makes the broker copy a stored message to the group's retry queue,
// after a delay level, or to its dead-letter topic if the level is negative.
func (c *Client) SendBack(ctx context.Context, addr, group string, q Queue, logOffset int64, level int) error {
	_, err := c.Call(ctx, addr, 36, map[string]string{
		"group": group, "offset": strconv.FormatInt(logOffset, 10), "delayLevel": strconv.Itoa(level),
		"maxReconsumeTimes": strconv.Itoa(math.MaxInt32), "originTopic": q.Topic, "unitMode": "false", "bname": q.Broker,
	}, nil)
	return err
}

// CheckSQL asks the broker to compile an SQL92 filter.
func (c *Client) CheckSQL(ctx context.Context, addr, group, topic, expression string) error {
	_, err := c.callWithJSON(ctx, addr, 46, map[string]any{
		"clientId": "lastcall", "group": group,
		"subscriptionData": map[string]string{"topic": topic, "subString": expression, "expressionType": "SQL92"},
	})
	return err
}

// CreateTopic makes a readable and writable topic on one broker.
func (c *Client) CreateTopic(ctx context.Context, addr, topic string, queues int) error {
	n := strconv.Itoa(queues)
	_, err := c.Call(ctx, addr, 17, map[string]string{
		"topic": topic, "defaultTopic": "TBW102", "readQueueNums": n, "writeQueueNums": n,
		"perm": "6", "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
	}, nil)
	return err
}

// Record is a message as the broker takes it.
type Record struct {
	Body       []byte
	Properties string
	SysFlag    int
	BornMillis int64
	Reconsumes int
}

// ErrTooLarge is the error for a record that no frame can carry.
var ErrTooLarge = errors.New("it exceeds the protocol's limits")

// Send returns nil only if the broker has stored the record as durably as it is set to.
func (c *Client) Send(ctx context.Context, addr string, q Queue, r Record) error {
	_, err := c.send(ctx, addr, q, r)
	return err
}

// Store is [Client.Send] that returns the record's place in the commit log, as [Client.SendBack] needs it.
func (c *Client) Store(ctx context.Context, addr string, q Queue, r Record) (logOffset int64, _ error) {
	reply, err := c.send(ctx, addr, q, r)
	if err != nil {
		return 0, err
	}
	id := reply.Fields["msgId"] // the broker's address and then the offset, in hexadecimal
	return strconv.ParseInt(id[max(0, len(id)-16):], 16, 64)
}

func (c *Client) send(ctx context.Context, addr string, q Queue, r Record) (Command, error) {
	if len(r.Body) > MaxFrame-1<<20 || len(r.Properties) > math.MaxInt16 {
		return Command{}, ErrTooLarge
	}
	return c.Call(ctx, addr, 10, map[string]string{
		"producerGroup": "lastcall", "topic": q.Topic, "queueId": strconv.Itoa(q.ID), "bname": q.Broker,
		"sysFlag": strconv.Itoa(r.SysFlag), "bornTimestamp": strconv.FormatInt(r.BornMillis, 10), "flag": "0",
		"properties": r.Properties, "reconsumeTimes": strconv.Itoa(r.Reconsumes), "defaultTopic": q.Topic, "defaultTopicQueueNums": "1",
	}, r.Body)
}
