// Package sqltest gives a test a database of its own, through each driver.
package sqltest

import (
	"context"
	"net/url"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq" // Registers "postgres".

	"github.com/lastcall/lastcall/integration/servers"
)

// Patience bounds every wait. It is far above what a loaded machine needs.
const Patience = time.Minute

// The servers are for TestMain to start.
var (
	Postgres *servers.SQL
	MariaDB  *servers.SQL
)

// Drivers are all those that reach them.
var Drivers = []string{"pgx", "postgres", "mysql"}

// Database is one test's own, with the driver that reaches it.
type Database struct {
	Server      *servers.SQL
	Driver, DSN string
}

// ServerOf returns the server that a driver reaches.
func ServerOf(driver string) *servers.SQL {
	if driver == "mysql" {
		return MariaDB
	}
	return Postgres
}

// New returns an empty database.
func New(t *testing.T, driver string) Database {
	t.Helper()
	dsn, err := ServerOf(driver).NewDatabase(t.Context())
	must(t, err)
	return Database{ServerOf(driver), driver, dsn}
}

// OnEachDriver runs test in parallel with others, on an empty database for each driver.
func OnEachDriver(t *testing.T, test func(*testing.T, Database)) {
	t.Parallel()
	for _, driver := range Drivers {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, New(t, driver))
		})
	}
}

// Pick returns the text for the database's dialect.
func (d Database) Pick(forPostgres, forMariaDB string) string {
	if d.Server == MariaDB {
		return forMariaDB
	}
	return forPostgres
}

// With adds parameters to the DSN.
func (d Database) With(parameters string) Database {
	d.DSN += d.Pick("&", "?") + parameters
	return d
}

// Connect returns a pool that closes when the test ends.
func (d Database) Connect(t *testing.T) *sqlx.DB {
	t.Helper()
	db, err := sqlx.Open(d.Driver, d.DSN)
	must(t, err)
	db.SetMaxIdleConns(8) // PostgreSQL's logins are slow under the race detector.
	t.Cleanup(func() { db.Close() })
	return db
}

// Login is the part of a DSN that [Database.Edit] changes.
type Login struct{ User, Password, Addr string }

// Edit returns the database with changes to its DSN.
func (d Database) Edit(t *testing.T, change func(*Login)) Database {
	t.Helper()
	if d.Server == MariaDB {
		c, err := mysql.ParseDSN(d.DSN)
		must(t, err)
		l := Login{c.User, c.Passwd, c.Addr}
		change(&l)
		c.User, c.Passwd, c.Addr = l.User, l.Password, l.Addr
		d.DSN = c.FormatDSN()
		return d
	}
	u, err := url.Parse(d.DSN)
	must(t, err)
	l := Login{User: u.User.Username(), Addr: u.Host}
	l.Password, _ = u.User.Password()
	change(&l)
	u.User, u.Host = url.UserPassword(l.User, l.Password), l.Addr
	d.DSN = u.String()
	return d
}

// Bounded returns a context that ends after [Patience].
func Bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Exec runs a statement that must succeed.
func Exec(t *testing.T, db *sqlx.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(Bounded(t), statement)
	must(t, err)
}

// Count counts the rows of a FROM clause.
func Count(t *testing.T, db *sqlx.DB, from string) (n int) {
	t.Helper()
	must(t, db.GetContext(Bounded(t), &n, "SELECT count(*) FROM "+from))
	return n
}

// Eventually fails the test unless done reports true within [Patience].
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(20 * time.Millisecond) {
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
