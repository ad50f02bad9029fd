package campaign_test

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/fleet"
)

const (
	partitions = 6
	// patience bounds each wait. Only a failing test uses it up.
	patience = 2 * time.Minute
	// veteran is never stopped before the end, so that a leak has time to show.
	veteran = "worker-1"
)

// rig is one run, with its own topics, database server and workers.
type rig struct {
	names
	t        *testing.T
	random   *rand.Rand
	cluster  cluster
	flaw     flaw
	postgres *servers.SQL
	db       *sqlx.DB
	fleet    *fleet.Fleet[string]
	log      *os.File
	load     *load
	stopLoad func()
	began    time.Time

	partitions int
	workers    []*replica // that run
	all        []*replica
	faults     []*fault
	caughtUp   event // all events below it have taken effect
}

type replica struct {
	*fleet.Process
	toBroker, toDatabase *link
	// signalled is when it got SIGTERM, if it did.
	signalled time.Time
	exit      fleet.Exit
}

func newRig(t *testing.T, c cluster, flaw flaw) *rig {
	name := "run-" + cryptorand.Text()[:6]
	r := &rig{t: t, names: names{name, name + "-out", name + "-dead"}, random: rand.New(rand.NewPCG(*seed, 0)), cluster: c, flaw: flaw, partitions: partitions}
	var err error
	r.postgres, err = servers.StartPostgres(t.Context())
	r.own(r.postgres, err)
	r.db, err = sqlx.Open(r.postgres.Driver, r.postgres.DSN)
	r.own(r.db, err)
	for _, statement := range tables {
		r.db.MustExec(statement)
	}
	for _, topic := range []string{r.In, r.Out, r.Dead} {
		must(t, c.createTopic(topic, partitions))
	}
	r.log, err = os.Create(filepath.Join(t.ArtifactDir(), "workers.log"))
	r.own(r.log, err)
	r.fleet, err = fleet.New(func(line string) (string, error) { return line, nil })
	r.own(r.fleet, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat this with -seed %d, and -artifacts for the workers' log. The schedule was:\n%s", *seed, r.schedule())
		}
	})

	r.began, r.load = time.Now(), &load{topic: r.In, publisher: r.newPublisher()}
	for range 3 {
		r.start()
	}
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	sending.Go(func() { r.load.run(ctx) })
	r.stopLoad = func() { cancel(); sending.Wait() }
	t.Cleanup(r.stopLoad)
	time.Sleep(time.Second)
	r.await(r.appliedSoFar())
	return r
}

// own takes a constructor's results, and closes the resource after the test.
func (r *rig) own(resource interface{ Close() error }, err error) {
	r.t.Helper()
	must(r.t, err)
	r.t.Cleanup(func() { _ = resource.Close() })
}

func (r *rig) newPublisher() consumer.PublishCloser {
	_, p, err := r.cluster.open(r.t.Context())
	r.own(p, err)
	return p
}

// start returns once a new worker runs. It may have no partition yet.
func (r *rig) start() {
	dsn, err := url.Parse(r.postgres.DSN)
	must(r.t, err)
	w := &replica{toBroker: newLink(r.t, slices.Concat(r.cluster.Kafka, r.cluster.RocketMQ, r.cluster.servers)...), toDatabase: newLink(r.t, dsn.Host)}
	for _, broker := range r.cluster.servers {
		w.toBroker.reroute(broker)
	}
	dsn.Host = w.toDatabase.via[dsn.Host]
	settings := worker{names: r.names, Name: fmt.Sprint("worker-", len(r.all)+1), DSN: dsn.String(), Broker: r.cluster.endpoint, Flaw: r.flaw}
	settings.Broker.Via = w.toBroker.via
	text, err := json.Marshal(settings)
	must(r.t, err)
	// A data race must end the worker at once, or a kill would hide it.
	w.Process, err = r.fleet.Start(fleet.Command{
		Name: settings.Name, Path: os.Args[0], Log: r.log, Env: []string{workerVariable + "=" + string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0"},
	})
	must(r.t, err)
	r.workers, r.all = append(r.workers, w), append(r.all, w)
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	must(r.t, w.Ready(ctx))
}

// end signals a worker and waits for its exit.
func (r *rig) end(w *replica, signal fleet.Signal) {
	r.workers = slices.DeleteFunc(r.workers, func(other *replica) bool { return other == w })
	if signal == fleet.Term {
		w.signalled = time.Now()
	}
	if err := w.Signal(signal); !errors.Is(err, os.ErrProcessDone) { // a kill may come after the end of a stop
		must(r.t, err)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	var err error
	w.exit, err = w.Wait(ctx)
	must(r.t, err)
}

// await polls done for a while. It fails the test if a worker dies by itself.
func (r *rig) await(done func() bool) bool {
	limit := patience
	if r.flaw == commitsFirst { // which loses events, so that the wait never ends
		limit = 3 * time.Second
	}
	for began := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		for _, w := range r.workers {
			if exit, exited := w.Exited(); exited {
				r.t.Fatalf("%s exited by itself: %v", w.Name, exit.Err)
			}
		}
		if time.Since(began) > limit {
			return false
		}
	}
	return true
}

func (r *rig) count(query string, args ...any) (n int) {
	if r.db.Get(&n, query, args...) != nil { // a connection from before a restart
		return -1
	}
	return n
}

// appliedSoFar returns a test of whether all that has been sent by now has taken effect.
func (r *rig) appliedSoFar() func() bool {
	from, to, want := r.caughtUp, event(r.load.sent.Load()), 0
	for ; r.caughtUp < to; r.caughtUp++ {
		if !r.caughtUp.poison() {
			want++
		}
	}
	return func() bool {
		return r.count("SELECT count(DISTINCT event) FROM effects WHERE event >= $1 AND event < $2", from, to) == want
	}
}

// finish lets the fleet clear its work, stops it, and gathers the evidence.
func (r *rig) finish() *verdict {
	r.stopLoad()
	r.await(r.appliedSoFar())
	last := time.Now().Unix()
	r.await(func() bool {
		return r.count("SELECT count(*) FROM ticks WHERE second >= $1", last) > 0 && r.count("SELECT count(*) FROM lastcall_outbox") == 0
	})
	for len(r.workers) > 0 {
		r.end(r.workers[0], fleet.Term)
	}
	return judge(r.gather(last))
}

func (r *rig) schedule() string {
	var text strings.Builder
	for _, f := range r.faults {
		fmt.Fprintf(&text, "%s  %-28s %-10s for %5.1f s, then stalled: %v\n", f.began.Format("15:04:05.000"), f.kind, f.victim, f.ended.Sub(f.began).Seconds(), f.stall)
	}
	return text.String()
}
