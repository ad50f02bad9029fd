package effects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/fleet"
)

const (
	replicas   = 3
	partitions = 6
	// patience bounds each wait. Only a failing test uses it up.
	patience = 2 * time.Minute
)

var rigs atomic.Int32

// rig is one run: its own topics, group, database and workers.
type rig struct {
	settings
	t         *testing.T
	server    *servers.SQL
	db        *sqlx.DB
	client    sarama.Client
	publisher consumer.PublishCloser
	fleet     *fleet.Fleet[entry]
	workers   []*fleet.Process
	killed    map[int]bool // by process id
}

func newRig(t *testing.T, server *servers.SQL, shape string) *rig {
	name := fmt.Sprint("run-", rigs.Add(1))
	r := &rig{
		settings: settings{Kafka: cluster.Addr, Driver: server.Driver, Shape: shape, Group: name, In: name + "-in", Out: name + "-out"},
		t:        t, server: server, killed: map[int]bool{},
	}
	for _, topic := range []string{r.In, r.deadLetterTopic(), r.Out} {
		must(t, cluster.CreateTopic(topic, partitions, nil))
	}
	config := sarama.NewConfig()
	config.Consumer.MaxWaitTime = 100 * time.Millisecond // each partition's first fetch waits out the last one's
	var err error
	r.client, err = sarama.NewClient([]string{r.Kafka}, config)
	r.own(r.client, err)
	r.publisher, err = kafka.Broker{Addrs: []string{r.Kafka}}.NewPublisher(t.Context())
	r.own(r.publisher, err)

	r.DSN, err = server.NewDatabase(t.Context())
	must(t, err)
	r.db, err = sqlx.Open(r.Driver, r.DSN)
	r.own(r.db, err)
	r.db.SetMaxIdleConns(0) // none is left for the restart to break
	_, err = r.db.ExecContext(t.Context(), "CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint NOT NULL)")
	must(t, err)
	for id := range accounts {
		_, err = r.db.ExecContext(t.Context(), r.db.Rebind("INSERT INTO accounts VALUES (?, 0)"), id)
		must(t, err)
	}

	r.fleet, err = fleet.New(parseEntry)
	r.own(r.fleet, err)
	t.Cleanup(r.showLogsAfterFailure)
	for range replicas {
		r.workers = append(r.workers, r.start())
	}
	r.awaitWorkers()
	return r
}

// own takes a constructor's results, and closes the resource after the test.
func (r *rig) own(resource interface{ Close() error }, err error) {
	r.t.Helper()
	must(r.t, err)
	r.t.Cleanup(func() { _ = resource.Close() })
}

func (r *rig) deadLetterTopic() string { return r.In + ".dlq" }

func (r *rig) start() *fleet.Process {
	path, err := os.Executable()
	must(r.t, err)
	text, err := json.Marshal(r.settings)
	must(r.t, err)
	p, err := r.fleet.Start(fleet.Command{
		Name: fmt.Sprint("worker-", len(r.workers)+len(r.killed)), Path: path,
		// A data race must end the worker at once, or a kill would hide it.
		Env: []string{workerEnv + "=" + string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0"},
	})
	must(r.t, err)
	return p
}

// awaitWorkers returns once every worker has been given a partition.
func (r *rig) awaitWorkers() {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	for _, p := range r.workers {
		must(r.t, p.Ready(ctx))
	}
}

// kill returns once the worker has exited. It works in a cleanup too.
func (r *rig) kill(p *fleet.Process) fleet.Exit {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(r.t, p.Signal(fleet.Kill))
	exit, err := p.Wait(ctx)
	must(r.t, err)
	return exit
}

func (r *rig) showLogsAfterFailure() {
	for _, p := range r.workers {
		if _, exited := p.Exited(); r.t.Failed() && !exited {
			r.t.Log(r.kill(p).Err)
		}
	}
}

func (r *rig) send(messages ...consumer.Message) {
	must(r.t, r.publisher.Publish(r.t.Context(), messages...))
}

func (r *rig) record() []entry {
	entries, err := r.fleet.Record()
	must(r.t, err)
	return entries
}

// await polls done. It fails at once if a worker dies by itself.
func (r *rig) await(what string, every time.Duration, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(every) {
		for _, p := range r.workers {
			if exit, exited := p.Exited(); exited {
				r.t.Fatalf("%s exited while waiting for %s: %v", p.Name, what, exit.Err)
			}
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// awaitEntry returns the first entry from index start on that matches. It shows match each entry once.
func (r *rig) awaitEntry(what string, start int, match func(entry) bool) (found entry) {
	r.t.Helper()
	r.await(what, 2*time.Millisecond, func() bool {
		entries := r.record()[start:]
		start += len(entries)
		i := slices.IndexFunc(entries, match)
		if i >= 0 {
			found = entries[i]
		}
		return i >= 0
	})
	return found
}

// finish waits until the group has committed every message and the outbox is
// empty, and stops the workers. The relay must get there without a stop's flush.
func (r *rig) finish() {
	r.await("the group to commit every message", 100*time.Millisecond, r.allCommitted)
	r.await("the outbox to empty", 100*time.Millisecond, func() bool { return r.outboxRows() == 0 })
	var stops sync.WaitGroup
	for _, p := range r.workers {
		stops.Go(func() {
			ctx, cancel := context.WithTimeout(r.t.Context(), patience)
			defer cancel()
			sent := p.Signal(fleet.Term)
			exit, err := p.Wait(ctx)
			if err := errors.Join(sent, err, exit.Err); err != nil {
				r.t.Errorf("stopping %s: %v", p.Name, err)
			}
		})
	}
	stops.Wait()
}

func (r *rig) outboxRows() (rows int) {
	must(r.t, r.db.GetContext(r.t.Context(), &rows, "SELECT count(*) FROM lastcall_outbox"))
	return rows
}
