package service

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

	// The tests run side by side even on one core, since they mostly wait.
	errs := [3]error{flag.Set("test.parallel", "3")}
	ctx := context.Background()
	var starts sync.WaitGroup
	starts.Go(func() { cluster, errs[1] = servers.StartKafka(ctx) })
	starts.Go(func() { postgres, errs[2] = servers.StartPostgres(ctx) })
	starts.Wait()
	err := errors.Join(errs[:]...)
	if err == nil {
		m.Run()
	}
	for i, stop := range []func() error{cluster.Close, postgres.Close} {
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
