package effects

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

	// The databases run side by side even on one core, since the test mostly waits.
	errs := [4]error{flag.Set("test.parallel", "2")}
	ctx := context.Background()
	var starts sync.WaitGroup
	starts.Go(func() { cluster, errs[1] = servers.StartKafka(ctx) })
	starts.Go(func() { postgres, errs[2] = servers.StartPostgres(ctx) })
	starts.Go(func() { mariaDB, errs[3] = servers.StartMariaDB(ctx) })
	starts.Wait()
	err := errors.Join(errs[:]...)
	if err == nil {
		m.Run()
	}
	for i, stop := range []func() error{cluster.Close, postgres.Close, mariaDB.Close} {
		if errs[i+1] == nil {
			err = errors.Join(err, stop())
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
