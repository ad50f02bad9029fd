//go:build unix

// Command worker is one replica in the acceptance test. It runs the jobs, and
// contends for a lock. With a Redis address its leases are there, and otherwise
// in the database to which it writes.
//
// Usage: worker NAME DRIVER DSN REDIS
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/integration/scheduler/internal/record"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/scheduler"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: worker NAME DRIVER DSN REDIS")
	}
	if err := serve(os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func serve(driver, dsn, redisAddr string) error {
	emit(record.Event{Kind: record.Clock, Since: record.Now(), Wall: time.Now().UnixNano()})
	slog.SetLogLoggerLevel(slog.LevelWarn)
	db, err := sqlx.Open(driver, dsn)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(6)
	tables, err := sqllock.Open(context.Background(), db)
	if err != nil {
		return err
	}
	w := writer{db, tables}
	var store lock.Store = tables
	jobs := []scheduler.Job{{Name: "plain", Schedule: "* * * * * ?", Missed: scheduler.RunAll, Run: recorded(w.plainJob)}}
	if redisAddr != "" {
		store = redislock.New(redis.NewClient(&redis.Options{Addr: redisAddr}))
	} else {
		jobs = append(jobs, scheduler.Job{Name: "tx", Schedule: "@every 1s", Missed: scheduler.RunAll, Run: recorded(w.txJob)})
	}
	store = recordingStore{store}

	s, err := scheduler.New(store, scheduler.Config{Service: record.Service, Jobs: jobs, TTL: record.TTL})
	if err != nil {
		return err
	}
	locker, err := lock.New(store, lock.Config{TTL: record.TTL})
	if err != nil {
		return err
	}
	c := &contender{locker: locker, writer: w}
	app := lifecycle.New(lifecycle.Config{})
	app.Add(s, c)
	return fleet.Serve(app, c.started.Load)
}

// emit records e, as of now unless it has a time.
func emit(e record.Event) {
	if e.Worker = os.Args[1]; e.At == 0 {
		e.At = record.Now()
	}
	if err := fleet.Append(e.Line()); err != nil {
		log.Fatal(err)
	}
}
