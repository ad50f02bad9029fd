package stores_test

import (
	"context"
	"log/slog"
	"net/url"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq" // Registers "postgres".

	"github.com/lastcall/lastcall/integration/servers"
)

// patience bounds every wait. It is far above what a loaded machine needs.
const patience = time.Minute

var drivers = []string{"pgx", "postgres", "mysql"}

var quiet = slog.New(slog.DiscardHandler)

// database is one test's own, with the driver that reaches it.
type database struct {
	server      *servers.SQL
	driver, dsn string
}

func serverOf(driver string) *servers.SQL {
	if driver == "mysql" {
		return mariaDB
	}
	return postgres
}

func newDatabase(t *testing.T, driver string) database {
	t.Helper()
	dsn, err := serverOf(driver).NewDatabase(t.Context())
	must(t, err)
	return database{serverOf(driver), driver, dsn}
}

// onEachDriver runs test in parallel with others, on an empty database for each driver.
func onEachDriver(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	for _, driver := range drivers {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, driver))
		})
	}
}

// pick returns the text for the database's dialect.
func (d database) pick(forPostgres, forMariaDB string) string {
	if d.server == mariaDB {
		return forMariaDB
	}
	return forPostgres
}

// with adds parameters to the DSN.
func (d database) with(parameters string) database {
	d.dsn += d.pick("&", "?") + parameters
	return d
}

func (d database) connect(t *testing.T) *sqlx.DB {
	t.Helper()
	db, err := sqlx.Open(d.driver, d.dsn)
	must(t, err)
	db.SetMaxIdleConns(8)
	t.Cleanup(func() { db.Close() })
	return db
}

type login struct{ user, password, addr string }

// edit returns the database with changes to its DSN.
func (d database) edit(t *testing.T, change func(*login)) database {
	t.Helper()
	if d.server == mariaDB {
		c, err := mysql.ParseDSN(d.dsn)
		must(t, err)
		l := login{c.User, c.Passwd, c.Addr}
		change(&l)
		c.User, c.Passwd, c.Addr = l.user, l.password, l.addr
		d.dsn = c.FormatDSN()
		return d
	}
	u, err := url.Parse(d.dsn)
	must(t, err)
	l := login{user: u.User.Username(), addr: u.Host}
	l.password, _ = u.User.Password()
	change(&l)
	u.User, u.Host = url.UserPassword(l.user, l.password), l.addr
	d.dsn = u.String()
	return d
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func exec(t *testing.T, db *sqlx.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(bounded(t), statement)
	must(t, err)
}

func count(t *testing.T, db *sqlx.DB, from string) (n int) {
	t.Helper()
	must(t, db.GetContext(bounded(t), &n, "SELECT count(*) FROM "+from))
	return n
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
