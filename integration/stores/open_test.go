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
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/outbox"
)

// applySchemas makes the tables as a DBA would.
func (d database) applySchemas(t *testing.T) {
	t.Helper()
	admin := d.with(d.pick("", "multiStatements=true")).connect(t)
	for _, schema := range []func(string) (string, error){idempotency.Schema, outbox.Schema, sqllock.Schema} {
		statements, err := schema(d.driver)
		must(t, err)
		exec(t, admin, statements)
	}
}

func TestTablesMadeFromSchemaServeAUserWithoutDDLRights(t *testing.T) {
	onEachDriver(t, func(t *testing.T, d database) {
		user, password := "u"+strings.ToLower(rand.Text()), rand.Text()
		exec(t, d.with(d.pick("", "multiStatements=true")).connect(t), fmt.Sprintf(d.pick(
			"CREATE USER %[1]s PASSWORD '%[2]s'; ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO %[1]s",
			"CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT, INSERT, UPDATE, DELETE ON * TO %[1]s"), user, password))
		db := d.edit(t, func(l *login) { l.user, l.password = user, password }).connect(t)
		if _, err := idempotency.Open(bounded(t), db, idempotency.Config{Consumer: "billing"}); err == nil || !strings.Contains(err.Error(), "Schema") {
			t.Fatalf("without the tables, Open gave %v", err)
		}

		d.applySchemas(t)
		var out topic
		o := openOutbox(t, db, &out)
		run(t, o)
		p := newPod(openStore(t, db, idempotency.Config{}), "batch", func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			return o.Enqueue(ctx, tx, consumer.Message{Topic: "out", Key: []byte("key"), Value: m.Key})
		})
		p.deliver(t, events(0, 2))
		p.deliver(t, events(0, 4))
		out.await(t, 0, 1, 2, 3)
		eventually(t, "the rows are deleted", func() bool { return count(t, db, "lastcall_outbox") == 0 })
	})
}

func TestTenPodsOpenAnEmptyDatabaseAtOnce(t *testing.T) {
	for _, driver := range drivers {
		t.Run(driver, func(t *testing.T) {
			d, ctx, start := newDatabase(t, driver), bounded(t), make(chan struct{})
			var pods sync.WaitGroup
			defer pods.Wait()
			defer close(start)
			for i := range 10 {
				db := d.connect(t)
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
