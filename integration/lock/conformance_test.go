package lock_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/lock/redislock"
)

func TestSQLStoreConforms(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ driver, parameters string }{
		"pgx":                     {"pgx", ""},
		"pgx simple protocol":     {"pgx", "default_query_exec_mode=simple_protocol"},
		"pgx serializable":        {"pgx", "default_transaction_isolation=serializable"},
		"pq":                      {"postgres", ""},
		"MariaDB":                 {"mysql", ""},
		"MariaDB clientFoundRows": {"mysql", "clientFoundRows=true"},
		"MariaDB not strict":      {"mysql", "sql_mode=%27%27&interpolateParams=true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, store := open(t, sqltest.New(t, c.driver).With(c.parameters))
			locktest.TestStore(t, store)
		})
	}
}

func TestRedisStoreConforms(t *testing.T) {
	t.Parallel()
	store := redisStore(t)
	locktest.TestStore(t, store)
}

func TestRedisClusterStoreConforms(t *testing.T) {
	t.Parallel()
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{redisCluster.Addr}})
	defer client.Close()
	locktest.TestStore(t, redislock.New(client))
}
