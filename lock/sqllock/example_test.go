package sqllock_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

func ExampleStore_Fence() {
	ctx := context.Background()
	db := sqlx.MustOpen("sqlite", ":memory:")
	defer db.Close()
	db.SetMaxOpenConns(1)
	db.MustExec("CREATE TABLE ledger (entry text)")
	store, err := sqllock.Open(ctx, db)
	if err != nil {
		log.Panic(err)
	}
	locker, err := lock.New(store, lock.Config{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(locker.Do(ctx, "billing/payout", func(ctx context.Context, lease *lock.Lease) error {
		tx, err := db.BeginTxx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES ('paid out')"); err != nil {
			return err
		}
		if err := store.Fence(ctx, tx, lease); err != nil {
			return err // a newer holder has the name, so the write rolls back
		}
		return tx.Commit()
	}))
	// Output: <nil>
}
