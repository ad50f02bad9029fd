package service

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/lastcall/lastcall/integration/servers"
)

var (
	cluster  *servers.Kafka
	postgres *servers.SQL
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(workerEnv); settings != "" {
		if err := work(context.Background(), settings); err != nil {
			log.Fatal(err)
		}
		return
	}
	servers.Main(m, 3,
		servers.Into(&cluster, servers.StartKafka),
		servers.Into(&postgres, servers.StartPostgres),
	)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
