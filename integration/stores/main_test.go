// Package stores_test runs the idempotency store and the outbox against real
// PostgreSQL and MariaDB servers. Tests that take many connections are not parallel.
package stores_test

import (
	"log/slog"
	"testing"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/integration/servers"
)

func TestMain(m *testing.M) {
	servers.Main(m, 6,
		servers.Into(&sqltest.Postgres, servers.StartPostgres),
		servers.Into(&sqltest.MariaDB, servers.StartMariaDB),
	)
}

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
