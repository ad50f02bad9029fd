package lock_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/locktest"
)

func ExampleLocker_Do() {
	ctx := context.Background()
	locker, err := lock.New(new(locktest.Store), lock.Config{}) // in production, a store from sqllock or redislock
	if err != nil {
		log.Fatal(err)
	}
	err = locker.Do(ctx, "payout/7", func(ctx context.Context, lease *lock.Lease) error {
		_, err := locker.Try(ctx, "payout/7")
		fmt.Println("token", lease.Token(), "-", err)
		return nil
	})
	fmt.Println(err)
	// Output:
	// token 1 - lock "payout/7": held by another
	// <nil>
}

func ExampleLocker_Elect() {
	ctx, stop := context.WithCancel(context.Background())
	locker, err := lock.New(new(locktest.Store), lock.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	leader := locker.Elect("billing/watcher", func(ctx context.Context, lease *lock.Lease) error {
		fmt.Println("leading with token", lease.Token())
		stop() // as SIGTERM would
		<-ctx.Done()
		return nil
	})
	fmt.Println("stopped:", leader.Run(ctx)) // or add it to a lifecycle.App
	// Output:
	// leading with token 1
	// stopped: <nil>
}
