// Package lock_test runs the lock stores against real PostgreSQL, MariaDB and
// Redis servers. Tests that restart one are not parallel, so they run alone.
package lock_test

import (
	"testing"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/integration/servers"
)

var (
	redisServer, redisCluster *servers.Redis
)

func TestMain(m *testing.M) {
	servers.Main(m, 6,
		servers.Into(&sqltest.Postgres, servers.StartPostgres),
		servers.Into(&sqltest.MariaDB, servers.StartMariaDB),
		servers.Into(&redisServer, servers.StartRedis),
		servers.Into(&redisCluster, servers.StartRedisCluster),
	)
}
