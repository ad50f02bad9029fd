package scheduler_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/lastcall/lastcall/lock/locktest"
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
