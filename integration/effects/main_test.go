package effects

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/lastcall/lastcall/integration/servers"
)

var (
	cluster           *servers.Kafka
	postgres, mariaDB *servers.SQL
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(workerEnv); settings != "" {
		if err := work(context.Background(), settings); err != nil {
			log.Fatal(err)
		}
		return
	}
	servers.Main(m, 2,
		servers.Into(&cluster, servers.StartKafka),
		servers.Into(&postgres, servers.StartPostgres),
		servers.Into(&mariaDB, servers.StartMariaDB),
	)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
