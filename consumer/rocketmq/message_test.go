package rocketmq

import (
	"testing"

	"github.com/lastcall/lastcall/internal/remoting"
)

func TestVersion1PropertiesOpen(t *testing.T) {
	const properties = "lastcall-1-body\x01-\x02lastcall-1-base64-SHARDING_KEY\x01=/wE=\x02lastcall-1-base64-empty\x01=\x02"
	m, err := toMessage(pulled(remoting.Record{Body: []byte{0}, Properties: properties}), "orders", 0)
	if err != nil || m.Value != nil || string(m.Key) != "\xff\x01" || len(m.Headers) != 1 || !same(m.Header("empty"), []byte{}) {
		t.Errorf("got %+v, %v", m, err)
	}
}
