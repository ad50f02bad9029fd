// Package lock_test runs the lock stores against real PostgreSQL, MariaDB and
// Redis servers. Tests that restart one are not parallel, so they run alone.
package lock_test

import (
	"context"
	"errors"
	"flag"
	"log"
	"sync"
	"testing"

	"github.com/lastcall/lastcall/integration/servers"
)

var (
	postgres, mariaDB         *servers.SQL
	redisServer, redisCluster *servers.Redis
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default.
	errs := [5]error{flag.Set("test.parallel", "6")}
	ctx := context.Background()
	var starts sync.WaitGroup
	starts.Go(func() { postgres, errs[1] = servers.StartPostgres(ctx) })
	starts.Go(func() { mariaDB, errs[2] = servers.StartMariaDB(ctx) })
	starts.Go(func() { redisServer, errs[3] = servers.StartRedis(ctx) })
	starts.Go(func() { redisCluster, errs[4] = servers.StartRedisCluster(ctx) })
	starts.Wait()
	err := errors.Join(errs[:]...)
	if err == nil {
		m.Run()
	}
	for i, stop := range []func() error{postgres.Close, mariaDB.Close, redisServer.Close, redisCluster.Close} {
		if errs[i+1] == nil {
			err = errors.Join(err, stop())
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}
