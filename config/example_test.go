package config_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lastcall/lastcall/config"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/scheduler"
)

func ExampleLoad() {
	closeDay := func(context.Context, scheduler.Run) error { return nil }

	settings, err := config.Load("testdata/jobs.yaml", config.Bindings{
		Jobs: map[string]scheduler.Func{"close-day": closeDay},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(settings)
	// Output:
	// scheduler:
	//   service: billing
	//   jobs:
	//     close-day:
	//       schedule: 30 2 * * *
	//       zone: UTC
	//       timeout: 1h
	//       attempts: 3
	//       missed: latest
	//       at_most_once: false
	// lifecycle:
	//   grace: 30s
	//   pre_stop: 10s
	//   start_timeout: 1m
}

func ExampleLoad_mistakes() {
	bill := func(context.Context, *consumer.Message) error { return nil }

	_, err := config.Load("testdata/mistakes.yaml", config.Bindings{
		Brokers:  []config.Broker{kafka.Broker{}},
		Handlers: map[string]consumer.Handler{"orders": bill},
	})
	fmt.Println(err)
	// Output:
	// testdata/mistakes.yaml:3: kafka.sasl.password: is a secret, so it must come from the environment: write ${NAME}
	// testdata/mistakes.yaml:7: topics.orders.concurency: unknown key; did you mean concurrency?
	// testdata/mistakes.yaml:8: topics.orders.timeout: needs a unit: ms, s, m or h
	// testdata/mistakes.yaml:9: topics.refunds: the program has no handler for it
	// testdata/mistakes.yaml:11: lifecycle.grace: grace is 10s, but must be at least 35s to cover pre_stop 10s, withdraw 0s, drain 20s and the time to commit and close
}
