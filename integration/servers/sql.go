package servers

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"sync/atomic"

	_ "github.com/go-sql-driver/mysql" // Registers "mysql".
	_ "github.com/jackc/pgx/v5/stdlib" // Registers "pgx".
)

const (
	postgresImage = "postgres:15"
	mariaDBImage  = "mariadb:10.11"
)

const postgresScript = `
[ -d /tmp/data ] || initdb --pgdata=/tmp/data --username=%s --pwfile=/tmp/password \
  --encoding=UTF8 --locale=C.UTF-8 --no-sync
exec postgres -D /tmp/data -p %d -k /tmp -c listen_addresses='*' -c hba_file=/tmp/hba.conf
`

// The character set is the one that the official image and Debian configure.
const mariaDBScript = `
[ -d /tmp/data ] || mariadb-install-db --no-defaults --datadir=/tmp/data --skip-test-db --skip-name-resolve
exec mariadbd --no-defaults --datadir=/tmp/data --port=%d --socket=/tmp/mariadb.sock \
  --skip-name-resolve --character-set-server=utf8mb4 --init-file=/tmp/init.sql
`

const mariaDBInit = `
CREATE DATABASE IF NOT EXISTS %[1]s;
CREATE USER IF NOT EXISTS %[1]s IDENTIFIED BY '%[2]s';
GRANT ALL ON *.* TO %[1]s WITH GRANT OPTION;
`

// SQL is a database server with its default settings, so commits are durable.
type SQL struct {
	// Driver is the name for sql.Open: "pgx" or "mysql". This package registers both.
	Driver string
	// DSN connects as a super user, to a database that all callers share. It
	// sets no driver options, such as the mysql driver's parseTime.
	DSN string

	dsn       func(database string) string
	databases atomic.Int64
	server    *server
}

// StartPostgres starts a PostgreSQL server.
func StartPostgres(ctx context.Context) (*SQL, error) {
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	password := rand.Text()
	dsn := func(database string) string {
		return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, password, addr(ports[0]), database)
	}
	return startSQL(ctx, &SQL{Driver: "pgx", DSN: dsn("postgres"), dsn: dsn}, spec{
		name:       "PostgreSQL",
		image:      postgresImage,
		user:       "postgres",
		script:     fmt.Sprintf(postgresScript, user, ports[0]),
		stopSignal: "SIGINT", // On SIGTERM it would wait for its clients to leave.
		files: map[string]string{
			"/tmp/password": password,
			// SCRAM's key derivation is slow under the race detector. With this, the server does it.
			"/tmp/hba.conf": "host all all all password\n",
		},
		ports: ports,
	})
}

// StartMariaDB starts a MariaDB server.
func StartMariaDB(ctx context.Context) (*SQL, error) {
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	password := rand.Text()
	dsn := func(database string) string {
		return fmt.Sprintf("%s:%s@tcp(%s)/%s", user, password, addr(ports[0]), database)
	}
	return startSQL(ctx, &SQL{Driver: "mysql", DSN: dsn(user), dsn: dsn}, spec{
		name:   "MariaDB",
		image:  mariaDBImage,
		user:   "mysql",
		script: fmt.Sprintf(mariaDBScript, ports[0]),
		files:  map[string]string{"/tmp/init.sql": fmt.Sprintf(mariaDBInit, user, password)},
		ports:  ports,
	})
}

func startSQL(ctx context.Context, s *SQL, sp spec) (*SQL, error) {
	sp.ready = func(ctx context.Context) error { return s.exec(ctx, "SELECT 1") }
	var err error
	if s.server, err = start(ctx, sp); err != nil {
		return nil, err
	}
	return s, nil
}

// NewDatabase creates an empty database, which lasts until Close, and returns
// its DSN. It is safe for concurrent use.
func (s *SQL) NewDatabase(ctx context.Context) (dsn string, err error) {
	name := fmt.Sprintf("test_%d", s.databases.Add(1))
	if err := s.exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", fmt.Errorf("servers: create %s database: %w", s.server.name, err)
	}
	return s.dsn(name), nil
}

// Restart stops the server cleanly, which breaks its connections, and returns
// once it is ready again with the same address and data.
func (s *SQL) Restart(ctx context.Context) error { return s.server.restart(ctx) }

// RestartAround is Restart with a call while the server is down.
func (s *SQL) RestartAround(ctx context.Context, whileDown func()) error {
	return s.server.restartAround(ctx, whileDown)
}

// Close kills the server and removes its data.
func (s *SQL) Close() error { return s.server.close() }

// exec uses a new connection, so that none is stale after a restart.
func (s *SQL) exec(ctx context.Context, statement string) error {
	db, err := sql.Open(s.Driver, s.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}
