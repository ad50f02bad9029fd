// Jobs runs a nightly job, a leader's loop and a locked task on PostgreSQL.
// Start as many copies as you like: each piece of work happens on one of them.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"time"
	_ "time/tzdata" // for images without zone data

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/scheduler"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	db, err := sqlx.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	store, err := sqllock.Open(ctx, db)
	if err != nil {
		return err
	}
	locker, err := lock.New(store, lock.Config{})
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS ledger (entry text, at timestamptz)"); err != nil {
		return err
	}
	if err := payOut(ctx, db, store, locker); err != nil {
		return err
	}

	jobs, err := scheduler.New(store, scheduler.Config{
		Service: "billing",
		Jobs: []scheduler.Job{
			{Name: "close-day", Schedule: "30 2 * * *", Zone: "America/New_York", Run: scheduler.InTx(store, closeDay)},
			{Name: "report", Schedule: "*/5 * * * * ?", Run: report},
		},
	})
	if err != nil {
		return err
	}
	app := lifecycle.New(lifecycle.Config{})
	app.Resource("db", db)
	app.Add(jobs, locker.Elect("billing/watcher", watch))
	return app.Run(ctx)
}

func closeDay(ctx context.Context, tx *sqlx.Tx, run scheduler.Run) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES ('day closed', $1)", run.Instant)
	return err
}

func report(ctx context.Context, run scheduler.Run) error {
	slog.InfoContext(ctx, "report", "instant", run.Instant, "token", run.Lease.Token())
	return nil
}

func watch(ctx context.Context, _ *lock.Lease) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(10 * time.Second):
			slog.InfoContext(ctx, "still the leader")
		}
	}
}

func payOut(ctx context.Context, db *sqlx.DB, store *sqllock.Store, locker *lock.Locker) error {
	return locker.Do(ctx, "billing/payout", func(ctx context.Context, lease *lock.Lease) error {
		tx, err := db.BeginTxx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES ('paid out', now())"); err != nil {
			return err
		}
		if err := store.Fence(ctx, tx, lease); err != nil {
			return err
		}
		return tx.Commit()
	})
}
