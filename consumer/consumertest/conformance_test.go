package consumertest_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/consumer/consumertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	b := consumertest.NewBroker()
	consumertest.TestBroker(t, consumertest.Harness{Broker: b, Publisher: b, CreateTopic: func(name string, partitions int) error {
		b.CreateTopic(name, partitions)
		return nil
	}})
}
