package lock_test

import (
	"context"
	"fmt"
	"log"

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
