package servers

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closeLater(t *testing.T, c io.Closer) {
	t.Helper()
	t.Cleanup(func() { must(t, c.Close()) })
}

func TestSQL(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(context.Context) (*SQL, error){
		"PostgreSQL": StartPostgres,
		"MariaDB":    StartMariaDB,
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			s, err := start(ctx)
			must(t, err)
			closeLater(t, s)

			// The second CREATE TABLE fails unless its database is a fresh one.
			var db *sql.DB
			for range 2 {
				dsn, err := s.NewDatabase(ctx)
				must(t, err)
				db, err = sql.Open(s.Driver, dsn)
				must(t, err)
				closeLater(t, db)
				_, err = db.ExecContext(ctx, "CREATE TABLE kept AS SELECT 7 AS n")
				must(t, err)
			}

			must(t, s.Restart(ctx))
			db.SetMaxIdleConns(0) // Drops the connection that the restart broke.
			var n int
			must(t, db.QueryRowContext(ctx, "SELECT n FROM kept").Scan(&n))
			if n != 7 {
				t.Errorf("after the restart n = %d, want 7", n)
			}

			wrong := &SQL{Driver: s.Driver, DSN: strings.Replace(s.DSN, "@", "wrong@", 1)}
			if wrong.exec(ctx, "SELECT 1") == nil {
				t.Error("a wrong password was accepted")
			}
		})
	}
}

func TestRedis(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	r, err := StartRedis(ctx)
	must(t, err)
	closeLater(t, r)

	must(t, r.expect(ctx, "SET key value", "+OK"))
	must(t, r.Restart(ctx))
	must(t, r.expect(ctx, "EXISTS key", ":0"))
}

func TestPortStaysReservedWhileNothingListens(t *testing.T) {
	ports, err := freePorts(1)
	must(t, err)
	runtime.GC()
	if reserve(ports[0]) == nil {
		t.Error("the port was given out twice")
	}
}

func TestFailedStartQuotesTheLog(t *testing.T) {
	t.Parallel()
	_, err := start(t.Context(), spec{
		name:   "broken",
		image:  redisImage,
		script: "echo bad setting; exit 3",
		ready:  func(context.Context) error { return errors.New("not ready") },
	})
	if err == nil || !strings.Contains(err.Error(), "status 3") || !strings.Contains(err.Error(), "bad setting") {
		t.Errorf("got %v, want the exit status and the log", err)
	}
}
