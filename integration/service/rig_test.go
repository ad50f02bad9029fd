package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/internal/fleet"
)

const (
	partitions = 6
	// patience bounds each wait. Only a failing test uses it up.
	patience = time.Minute
)

var rigs, ports atomic.Int32

// rig is one run: its own topic, group, database and replicas.
type rig struct {
	settings
	t        *testing.T
	db       *sqlx.DB
	fleet    *fleet.Fleet[string]
	replicas []*replica // all that were ever started
}

type replica struct {
	*fleet.Process
	addr, probeAddr string
}

func newRig(t *testing.T, withdraw time.Duration) *rig {
	r := &rig{t: t, settings: settings{
		Kafka: cluster.Addr, Driver: postgres.Driver, Topic: fmt.Sprint("run-", rigs.Add(1)), Withdraw: withdraw,
	}}
	must(t, cluster.CreateTopic(r.Topic, partitions, nil))
	var err error
	r.DSN, err = postgres.NewDatabase(t.Context())
	must(t, err)
	r.db, err = sqlx.Open(r.Driver, r.DSN)
	r.own(r.db, err)
	// No key, so that a repeat shows as a second row.
	_, err = r.db.ExecContext(t.Context(), "CREATE TABLE effects (kind text, id text)")
	must(t, err)
	r.fleet, err = fleet.New(func(line string) (string, error) { return line, nil })
	r.own(r.fleet, err)
	return r
}

// own takes a constructor's results, and closes the resource after the test.
func (r *rig) own(resource interface{ Close() error }, err error) {
	r.t.Helper()
	must(r.t, err)
	r.t.Cleanup(func() { _ = resource.Close() })
}

// start does not wait for the replica to be ready.
func (r *rig) start() *replica {
	s := r.settings
	s.Addr, s.ProbeAddr = r.freeAddr(), r.freeAddr()
	path, err := os.Executable()
	must(r.t, err)
	text, err := json.Marshal(s)
	must(r.t, err)
	p, err := r.fleet.Start(fleet.Command{
		Name: fmt.Sprint("replica-", len(r.replicas)), Path: path,
		Env: []string{workerEnv + "=" + string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0"},
	})
	must(r.t, err)
	started := &replica{p, s.Addr, s.ProbeAddr}
	r.replicas = append(r.replicas, started)
	return started
}

// freeAddr never repeats itself. Its ports lie below those of the servers and of
// outgoing connections, so that nothing takes one while its replica starts.
func (r *rig) freeAddr() string {
	var err error
	for range 100 {
		addr := fmt.Sprint("127.0.0.1:", 10000+os.Getpid()%40*200+int(ports.Add(1)))
		var l net.Listener
		if l, err = new(net.ListenConfig).Listen(r.t.Context(), "tcp", addr); err == nil {
			must(r.t, l.Close())
			return addr
		}
	}
	r.t.Fatalf("no free port: %v", err)
	return ""
}

// await polls done. It fails at once if a replica has failed.
func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(probeInterval) {
		for _, p := range r.replicas {
			if exit, _ := p.Exited(); exit.Err != nil {
				r.t.Fatalf("waiting for %s: %v", what, exit.Err)
			}
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// awaitExits waits for every replica, and fails the test for each stop that was not clean.
func (r *rig) awaitExits() (clean int, longest time.Duration) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	for _, p := range r.replicas {
		exit, err := p.Wait(ctx)
		if err := errors.Join(err, exit.Err); err != nil {
			r.t.Error(err)
			continue
		}
		clean, longest = clean+1, max(longest, exit.Report.Duration)
	}
	return clean, longest
}

// noted returns the lines of the record that begin with prefix.
func (r *rig) noted(prefix string) (found []string) {
	lines, err := r.fleet.Record()
	must(r.t, err)
	for _, line := range lines {
		if strings.HasPrefix(line, prefix) {
			found = append(found, line)
		}
	}
	return found
}

// effects returns the ids of one kind that are in the database, and those that are there more than once.
func (r *rig) effects(kind string) (written map[string]bool, repeated []string) {
	var ids []string
	must(r.t, r.db.SelectContext(r.t.Context(), &ids, "SELECT id FROM effects WHERE kind = $1", kind))
	written = map[string]bool{}
	for _, id := range ids {
		if written[id] {
			repeated = append(repeated, id)
		}
		written[id] = true
	}
	return written, repeated
}
