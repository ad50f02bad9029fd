package telemetry

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/lastcall/lastcall/integration/servers"
)

var (
	kafkaServer    *servers.Kafka
	rocketMQServer *servers.RocketMQ
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(workerEnv); settings != "" {
		if err := work(context.Background(), settings); err != nil {
			log.Fatal(err)
		}
		return
	}
	servers.Main(m, 4,
		servers.Into(&kafkaServer, servers.StartKafka),
		servers.Into(&rocketMQServer, servers.RocketMQConfig{}.Start),
	)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
