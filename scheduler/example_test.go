package scheduler_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/scheduler"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	store := new(locktest.Store) // in production, a store from sqllock or redislock
	jobs, err := scheduler.New(store, scheduler.Config{
		Service: "billing",
		Logger:  slog.New(slog.DiscardHandler),
		Jobs: []scheduler.Job{{Name: "report", Schedule: "@every 1s", Run: func(_ context.Context, run scheduler.Run) error {
			defer stop()
			fmt.Println("attempt", run.Attempt)
			return nil
		}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("stopped:", jobs.Run(ctx))
	// Output:
	// attempt 1
	// stopped: <nil>
}

func ExampleInTx() {
	ctx, stop := context.WithCancel(context.Background())
	db := sqlx.MustOpen("sqlite", ":memory:")
	defer db.Close()
	db.SetMaxOpenConns(1)
	db.MustExec("CREATE TABLE ledger (instant integer)")
	store, err := sqllock.Open(ctx, db)
	if err != nil {
		log.Panic(err)
	}
	closeBooks := func(ctx context.Context, tx *sqlx.Tx, run scheduler.Run) error {
		defer stop()
		_, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES (?)", run.Instant.Unix())
		return err
	}
	jobs, err := scheduler.New(store, scheduler.Config{
		Service: "billing",
		Logger:  slog.New(slog.DiscardHandler),
		Jobs:    []scheduler.Job{{Name: "close", Schedule: "@every 1s", Run: scheduler.InTx(store, closeBooks)}},
	})
	if err != nil {
		log.Panic(err)
	}
	var rows int
	fmt.Println(jobs.Run(ctx), db.Get(&rows, "SELECT count(*) FROM ledger"), rows)
	// Output: <nil> <nil> 1
}
