// Package stores_test runs the idempotency store and the outbox against real
// PostgreSQL and MariaDB servers. Tests that take many connections are not parallel.
package stores_test

import (
	"context"
	"errors"
	"flag"
	"log"
	"sync"
	"testing"

	"github.com/lastcall/lastcall/integration/servers"
)

var postgres, mariaDB *servers.SQL

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default.
	errs := [3]error{flag.Set("test.parallel", "6")}
	ctx := context.Background()
	var starts sync.WaitGroup
	starts.Go(func() { postgres, errs[1] = servers.StartPostgres(ctx) })
	starts.Go(func() { mariaDB, errs[2] = servers.StartMariaDB(ctx) })
	starts.Wait()
	err := errors.Join(errs[:]...)
	if err == nil {
		m.Run()
	}
	for i, stop := range []func() error{postgres.Close, mariaDB.Close} {
		if errs[i+1] == nil {
			err = errors.Join(err, stop())
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}
