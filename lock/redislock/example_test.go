package redislock_test

import (
	"context"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
)

func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	locker, err := lock.New(redislock.New(client), lock.Config{})
	if err != nil {
		log.Fatal(err)
	}
	err = locker.Do(context.Background(), "billing/payout", func(_ context.Context, lease *lock.Lease) error {
		log.Println("paying out under token", lease.Token())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
