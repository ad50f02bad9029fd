package idempotency_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/locktest"
)

func openStore() (db *sqlx.DB, store *idempotency.Store, closeAll func()) {
	db = sqlx.MustOpen("sqlite", ":memory:")
	db.SetMaxOpenConns(1)
	db.MustExec("CREATE TABLE payments (body text)")
	store, err := idempotency.Open(context.Background(), db, idempotency.Config{Consumer: "billing"})
	if err != nil {
		log.Fatal(err)
	}
	return db, store, func() { _, _ = store.Close(), db.Close() }
}

func payment(eventID string) *consumer.Message {
	return &consumer.Message{Topic: "payments", Value: fmt.Appendf(nil, `{"event_id":%q}`, eventID)}
}

func ExampleStore_Once() {
	_, store, closeAll := openStore()
	defer closeAll()
	handler := store.Once(idempotency.EventIDField("event_id"), func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
		fmt.Printf("applying %s\n", m.Value)
		_, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES (?)", m.Value)
		return err
	})
	for _, id := range []string{"a", "a"} {
		fmt.Println(handler(context.Background(), payment(id)))
	}
	// Output:
	// applying {"event_id":"a"}
	// <nil>
	// <nil>
}

func ExampleStore_OnceGrouped() {
	db, store, closeAll := openStore()
	defer closeAll()
	// Messages share a transaction only while they run at once, so give the topic a high concurrency.
	topic := consumer.Topic{Name: "payments", Concurrency: 512}
	topic.Handler = store.OnceGrouped(idempotency.EventIDField("event_id"), func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES (?)", m.Value)
		return err
	})
	var running errgroup.Group
	for _, id := range []string{"a", "b", "a"} {
		running.Go(func() error { return topic.Handler(context.Background(), payment(id)) })
	}
	var rows int
	fmt.Println(running.Wait(), db.Get(&rows, "SELECT count(*) FROM payments"), rows)
	// Output: <nil> <nil> 2
}

func ExampleStore_OnceBatch() {
	db, store, closeAll := openStore()
	defer closeAll()
	topic := consumer.Topic{Name: "payments", Batch: consumer.Batch{
		Handler: store.OnceBatch(idempotency.EventIDField("event_id"), func(ctx context.Context, tx *sqlx.Tx, messages []*consumer.Message) error {
			_, err := tx.NamedExecContext(ctx, "INSERT INTO payments (body) VALUES (:value)", messages)
			return err
		}),
	}}
	err := topic.Batch.Handler(context.Background(), []*consumer.Message{payment("a"), payment("b"), payment("a")})
	var rows int
	fmt.Println(err, db.Get(&rows, "SELECT count(*) FROM payments"), rows)
	// Output: <nil> <nil> 2
}

func ExampleStore_OnceOutside() {
	_, store, closeAll := openStore()
	defer closeAll()
	locker, _ := lock.New(new(locktest.Store), lock.Config{}) // in production, a store from sqllock or redislock
	sendReceipt := func(context.Context, *consumer.Message) error {
		fmt.Println("sending a receipt")
		return nil
	}
	handler := store.OnceOutside(locker, idempotency.EventIDField("event_id"), sendReceipt)
	for _, id := range []string{"a", "a"} {
		fmt.Println(handler(context.Background(), payment(id)))
	}
	// Output:
	// sending a receipt
	// <nil>
	// <nil>
}
