package stores_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/outbox"
)

// applySchemas makes the tables as a DBA would.
func applySchemas(t *testing.T, d sqltest.Database) {
	t.Helper()
	admin := d.With(d.Pick("", "multiStatements=true")).Connect(t)
	for _, schema := range []func(string) (string, error){idempotency.Schema, outbox.Schema, sqllock.Schema} {
		statements, err := schema(d.Driver)
		must(t, err)
		sqltest.Exec(t, admin, statements)
	}
}

func TestTablesMadeFromSchemaServeAUserWithoutDDLRights(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		user, password := "u"+strings.ToLower(rand.Text()), rand.Text()
		sqltest.Exec(t, d.With(d.Pick("", "multiStatements=true")).Connect(t), fmt.Sprintf(d.Pick(
			"CREATE USER %[1]s PASSWORD '%[2]s'; ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO %[1]s",
			"CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT, INSERT, UPDATE, DELETE ON * TO %[1]s"), user, password))
		db := d.Edit(t, func(l *sqltest.Login) { l.User, l.Password = user, password }).Connect(t)
		if _, err := idempotency.Open(sqltest.Bounded(t), db, idempotency.Config{Consumer: "billing"}); err == nil || !strings.Contains(err.Error(), "Schema") {
			t.Fatalf("without the tables, Open gave %v", err)
		}

		applySchemas(t, d)
		var out topic
		o := openOutbox(t, db, &out)
		run(t, o)
		p := newPod(openStore(t, db, idempotency.Config{}), "batch", func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			return o.Enqueue(ctx, tx, consumer.Message{Topic: "out", Key: []byte("key"), Value: m.Key})
		})
		p.deliver(t, events(0, 2))
		p.deliver(t, events(0, 4))
		out.await(t, 0, 1, 2, 3)
		sqltest.Eventually(t, "the rows are deleted", func() bool { return sqltest.Count(t, db, "lastcall_outbox") == 0 })
	})
}

func TestTenPodsOpenAnEmptyDatabaseAtOnce(t *testing.T) {
	for _, driver := range sqltest.Drivers {
		t.Run(driver, func(t *testing.T) {
			d, ctx, start := sqltest.New(t, driver), sqltest.Bounded(t), make(chan struct{})
			var pods sync.WaitGroup
			defer pods.Wait()
			defer close(start)
			for i := range 10 {
				db := d.Connect(t)
				db.SetMaxOpenConns(i % 2)
				must(t, db.PingContext(ctx))
				pods.Go(func() {
					<-start
					store, err := idempotency.Open(ctx, db, idempotency.Config{Consumer: "billing", Logger: quiet})
					if err == nil {
						defer store.Close()
						_, err = outbox.Open(ctx, db, new(topic), outbox.Config{Service: "billing"})
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}
