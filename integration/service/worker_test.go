package service

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/scheduler"
)

const (
	// workerEnv holds settings as JSON, and makes the test binary a worker.
	workerEnv = "LASTCALL_SERVICE_WORKER"

	warmUpTime = 500 * time.Millisecond
	// workTime keeps requests, messages and tasks in flight at every stop.
	workTime = 50 * time.Millisecond
	slowTime = 5 * time.Second
)

// The kinds of row in the table of effects.
const (
	request = "request"
	message = "message"
	tick    = "tick"
)

// The lines of the fleet's record begin with one of these.
const (
	early     = "early "   // and the kind of work that arrived before the warm-up ended
	refused   = "refused " // and the error of the pool or the executor
	slowBegan = "slow"
)

type settings struct {
	Kafka, Driver, DSN string
	Topic              string // also the group
	Addr, ProbeAddr    string
	Withdraw           time.Duration
}

type worker struct {
	db    *sqlx.DB
	tasks *lifecycle.Executor
	warm  atomic.Bool
}

func work(ctx context.Context, text string) error {
	var s settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	db, err := sqlx.Open(s.Driver, s.DSN)
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	w := &worker{db: db}

	broker := kafka.Broker{Addrs: []string{s.Kafka}}
	member, err := consumer.New(broker, consumer.Config{Group: s.Topic, Topics: []consumer.Topic{{
		Name:    s.Topic,
		Handler: func(ctx context.Context, m *consumer.Message) error { return w.submit(ctx, message, string(m.Value)) },
	}}})
	if err != nil {
		return err
	}
	store, err := sqllock.Open(ctx, db)
	if err != nil {
		return err
	}
	jobs, err := scheduler.New(store, scheduler.Config{
		Service: "shop", Jobs: []scheduler.Job{{Name: "tick", Schedule: "@every 1s", Run: w.tick}},
	})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", w.order)
	mux.HandleFunc("POST /slow", w.slow)
	mux.HandleFunc("GET /socket", socket)

	// Wired against the order of the start, which must not matter.
	app := lifecycle.New(lifecycle.Config{PreStop: lifecycle.NoPreStop, Withdraw: s.Withdraw, ProbeAddr: s.ProbeAddr})
	app.Add(lifecycle.HTTP(&http.Server{Addr: s.Addr, Handler: mux, ReadHeaderTimeout: patience}), jobs, member)
	w.tasks = app.NewExecutor("tasks", 16)
	app.Check(lifecycle.Check{Name: "warm-up", Run: w.warmUp}, broker.Check(), lifecycle.Database("db", db))
	app.Resource("db", db)
	return fleet.Serve(app, func() bool { return app.Status().Ready })
}

func (w *worker) warmUp(ctx context.Context) error {
	wait.Sleep(ctx, warmUpTime)
	w.warm.Store(true)
	return ctx.Err()
}

func (w *worker) order(rw http.ResponseWriter, r *http.Request) {
	id, err := io.ReadAll(r.Body)
	if err == nil {
		err = w.submit(r.Context(), request, string(id))
	}
	if err != nil {
		http.Error(rw, err.Error(), http.StatusInternalServerError)
	}
}

func (w *worker) slow(rw http.ResponseWriter, r *http.Request) {
	note(slowBegan)
	wait.Sleep(r.Context(), slowTime)
	w.order(rw, r)
}

func socket(rw http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(rw, r, nil)
	if err != nil {
		return
	}
	select {
	case <-lifecycle.Draining(r.Context()):
		_ = conn.Close(websocket.StatusGoingAway, "draining")
	case <-r.Context().Done():
		_ = conn.CloseNow()
	}
}

// tick is not idempotent, and lasts long enough for stops to land in it.
func (w *worker) tick(ctx context.Context, run scheduler.Run) error {
	w.arrive(tick)
	err := w.insert(ctx, tick, strconv.FormatInt(run.Instant.Unix(), 10))
	wait.Sleep(ctx, 500*time.Millisecond)
	return err
}

// submit leaves the write to a task, which outlives its request or message.
func (w *worker) submit(ctx context.Context, kind, id string) error {
	w.arrive(kind)
	wait.Sleep(ctx, workTime)
	return noteRefusal(w.tasks.Go(ctx, func(ctx context.Context) error {
		wait.Sleep(ctx, workTime)
		return w.insert(ctx, kind, id)
	}))
}

func (w *worker) insert(ctx context.Context, kind, id string) error {
	_, err := w.db.ExecContext(ctx, "INSERT INTO effects VALUES ($1, $2)", kind, id)
	return noteRefusal(err)
}

func (w *worker) arrive(kind string) {
	if !w.warm.Load() {
		note(early + kind)
	}
}

func noteRefusal(err error) error {
	if err != nil {
		note(fmt.Sprintf("%s%q", refused, err))
	}
	return err
}

// note ends the worker if the line cannot be recorded, which fails the test too.
func note(line string) {
	if err := fleet.Append(line); err != nil {
		log.Fatal(err)
	}
}
