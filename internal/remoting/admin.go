package remoting

import (
	"context"
	"encoding/json"
	"regexp"
)

// Oldest returns the offset of the queue's first message that is still kept.
func (c *Client) Oldest(ctx context.Context, addr string, q Queue) (int64, error) {
	return c.offset(ctx, addr, 31, q.fields(""))
}

// bareNumberKey is how the name server writes a broker's id, which is not JSON.
var bareNumberKey = regexp.MustCompile(`([{,])(\d+):`)

// Masters asks a name server for the address of every broker's master. It is "" for a broker that has none.
func (c *Client) Masters(ctx context.Context, nameServer string) (map[string]string, error) {
	reply, err := c.Call(ctx, nameServer, 106, nil, nil)
	if err != nil {
		return nil, err
	}
	var data struct {
		BrokerAddrTable map[string]struct{ BrokerAddrs map[string]string }
	}
	err = json.Unmarshal(bareNumberKey.ReplaceAll(reply.Body, []byte(`$1"$2":`)), &data)
	masters := map[string]string{}
	for name, broker := range data.BrokerAddrTable {
		masters[name] = broker.BrokerAddrs["0"]
	}
	return masters, err
}

// TopicsOf returns the topics in which a group has offsets on one broker.
func (c *Client) TopicsOf(ctx context.Context, addr, group string) ([]string, error) {
	reply, err := c.Call(ctx, addr, 343, map[string]string{"group": group}, nil)
	if err != nil {
		return nil, err
	}
	var data struct{ TopicList []string }
	err = json.Unmarshal(reply.Body, &data)
	return data.TopicList, err
}
