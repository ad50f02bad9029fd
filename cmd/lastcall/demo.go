package main

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/internal/demo"
)

type demoCommand struct {
	Kafka     string        `xor:"broker" placeholder:"HOST:PORT" help:"Use this Kafka broker (plaintext, no authentication) instead of the embedded one. The demo creates a group and two topics named lastcall-demo-*, and deletes them afterwards."`
	RocketMQ  string        `name:"rocketmq" xor:"broker" placeholder:"HOST:PORT" help:"Use the RocketMQ cluster of this name server (plaintext, no ACL) instead. The demo creates a topic and a group named lastcall-demo-*, and deletes them afterwards, with the group's retry and dead-letter topics."`
	LockLease time.Duration `default:"60s" help:"The RocketMQ brokers' rocketmq.broker.rebalance.lockMaxLiveTime, if you have changed it. With --kill, each dead worker's queues wait this long."`
	DB        string        `name:"db" placeholder:"DSN" help:"Use this database instead of an embedded SQLite: postgres://USER:PASSWORD@HOST:PORT/DB, or USER:PASSWORD@tcp(HOST:PORT)/DB for MySQL. The demo drops its own lastcall_demo_* tables afterwards; the library's tables stay."`
	Kill      bool          `help:"End the workers with SIGKILL. Deliveries then repeat, and the idempotency store gives each message one row all the same: the last line adds applied-twice."`
}

func (demoCommand) Help() string {
	return `Starts an embedded Kafka-protocol broker and three worker processes, which also share a job that runs every second. It sends them keyed messages, and replaces the workers one by one with SIGTERM. It draws each stop as a timeline, takes about 10 seconds, and leaves nothing behind.

The last line is counted from what the handlers and the job write:

    sent N  lost 0  repeated 0  out-of-order 0  ticks-doubled 0  ticks-missed 0

The exit status is 0 only if all those counts are 0 and every stop was clean. With --kill, applied-twice counts instead of repeated.`
}

func (c demoCommand) Run() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config := demo.Config{Worker: []string{self, "demo-worker"}, DB: cmp.Or(c.DB, demo.Embedded), Kill: c.Kill}
	switch {
	case c.Kafka != "":
		config.Broker = kafka.Broker{Addrs: []string{c.Kafka}}
	case c.RocketMQ != "":
		config.Broker = rocketmq.Broker{NameServers: []string{c.RocketMQ}, LockLease: c.LockLease}
	}
	result, err := restartWorkers(config, os.Stdout)
	if result == nil {
		return err
	}
	return errors.Join(append(result.Faults(), err)...)
}

// restartWorkers is [demo.Run], which a signal ends early.
func restartWorkers(config demo.Config, out io.Writer) (*demo.Result, error) {
	ctx, stop := untilSignal() // after a second one, the workers exit by themselves
	defer stop()
	// A reader that quits early, such as head, must not prevent the clean-up.
	signal.Ignore(syscall.SIGPIPE)

	return demo.Run(ctx, config, out)
}

type workerCommand struct {
	Settings string `arg:"" help:"Given by the demo."`
}

func (c workerCommand) Run() error { return demo.Work(c.Settings) }
