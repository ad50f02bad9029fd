package lock_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/lock/sqllock"
)

func TestTenPodsOpenAnEmptyDatabaseAtOnce(t *testing.T) {
	t.Parallel()
	// One database at a time stays within the servers' limits on connections.
	for _, driver := range []string{"pgx", "postgres", "mysql"} {
		for _, limit := range []int{0, 1} {
			t.Run(fmt.Sprintf("%s MaxOpenConns %d", driver, limit), func(t *testing.T) {
				d, ctx, start := newDatabase(t, driver), bounded(t), make(chan struct{})
				var pods sync.WaitGroup
				defer pods.Wait()
				defer close(start)
				for range 10 {
					db := d.connect(t)
					db.SetMaxOpenConns(limit)
					must(t, db.PingContext(ctx))
					pods.Go(func() {
						<-start
						store, err := sqllock.Open(ctx, db)
						if err == nil {
							_, err = store.Acquire(ctx, newName(), "holder", long)
						}
						if err != nil {
							t.Error(err)
						}
					})
				}
			})
		}
	}
}

func TestAUserWithoutDDLRightsNeedsTheSchemaApplied(t *testing.T) {
	onEachDriver(t, func(t *testing.T, d database) {
		admin := d.with(d.pick("", "multiStatements=true")).connect(t)
		user, password := "u"+strings.ToLower(rand.Text()), rand.Text()
		exec(t, admin, fmt.Sprintf(d.pick(
			"CREATE USER %[1]s PASSWORD '%[2]s'; ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO %[1]s",
			"CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT, INSERT, UPDATE, DELETE ON * TO %[1]s"), user, password))
		restricted := d.edit(t, func(l *login) { l.user, l.password = user, password })
		expectOpenFails(t, restricted, password, "apply the package's Schema", "denied")

		statements, err := sqllock.Schema(d.driver)
		must(t, err)
		exec(t, admin, statements)
		db, store := restricted.open(t)
		locktest.TestStore(t, store)
		must(t, store.Fence(t.Context(), begin(t, db), acquire(t, store, "name", long)))
	})
}

func TestOpenExplainsABadConnectionWithoutThePassword(t *testing.T) {
	onEachDriver(t, func(t *testing.T, d database) {
		password := rand.Text()
		d = d.edit(t, func(l *login) { l.password = password })
		expectOpenFails(t, d, password, "cannot reach the database", d.pick("password authentication failed", "Access denied"))

		// The near end of a connection keeps its port from others, and accepts nobody.
		conn, err := net.Dial("tcp", redisServer.Addr)
		must(t, err)
		defer conn.Close()
		closed := conn.LocalAddr().String()
		expectOpenFails(t, d.edit(t, func(l *login) { l.addr = closed }), password, "cannot reach the database", closed, "refused")
	})
}

func expectOpenFails(t *testing.T, d database, password string, phrases ...string) {
	t.Helper()
	_, err := sqllock.Open(bounded(t), d.connect(t))
	text := fmt.Sprintf("%+v", err)
	t.Log(text)
	if strings.Contains(text, password) {
		t.Error("the error has the password")
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("the error lacks %q", phrase)
		}
	}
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
