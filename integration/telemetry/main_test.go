package telemetry

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"sync"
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

	errs := []error{flag.Set("test.parallel", "4"), nil, nil} // the tests mostly wait
	var starts sync.WaitGroup
	starts.Go(func() { kafkaServer, errs[1] = servers.StartKafka(context.Background()) })
	starts.Go(func() {
		rocketMQServer, errs[2] = servers.StartRocketMQ(context.Background(), servers.RocketMQConfig{})
	})
	starts.Wait()
	if errors.Join(errs...) == nil {
		m.Run()
	}
	if errs[1] == nil {
		errs[1] = kafkaServer.Close()
	}
	if errs[2] == nil {
		errs[2] = rocketMQServer.Close()
	}
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
