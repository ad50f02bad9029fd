//go:build unix

package scheduler

import (
	"context"
	"flag"
	"io"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/integration/skew"
	"github.com/lastcall/lastcall/internal/fleet"
)

var seed = flag.Uint64("seed", 1, "the seed for the order and timing of faults")

func TestTicksAndLeasesHoldThroughSkewRestartsKillsAndFreezes(t *testing.T) {
	program := filepath.Join(t.TempDir(), "worker")
	must(t, skew.Build(t.Context(), program, "./worker"))
	postgres, mariaDB, redis := start(t, servers.StartPostgres), start(t, servers.StartMariaDB), start(t, servers.StartRedis)

	// The subtests mostly wait, so they run together however few cores there are.
	var all sync.WaitGroup
	run := func(name string, db *servers.SQL, redisAddr string) {
		all.Go(func() { t.Run(name, func(t *testing.T) { testUnderFaults(t, newRig(t, program, db, redisAddr)) }) })
	}
	run("PostgreSQL", postgres, "")
	run("MariaDB", mariaDB, "")
	run("Redis", postgres, redis.Addr)
	all.Wait()
}

func testUnderFaults(t *testing.T, r *rig) {
	length := 20 * time.Second
	if servers.FullSize() {
		length = 75 * time.Second
	}
	r.awaitTick(time.Time{})
	r.injectFaults(*seed, length)
	r.finish()
	r.collect()
	sent := map[fleet.Signal]int{}
	for _, f := range r.faults {
		sent[f.signal]++
	}
	t.Logf("seed %d: %d restarts, %d kills, %d freezes", *seed, sent[fleet.Term], sent[fleet.Kill], sent[fleet.Stop])

	r.checkClocksAreSkewed()
	for _, job := range r.jobs {
		r.checkTicksCompleteOnce(job)
		r.checkStartsAreJustified(job)
	}
	for _, name := range r.names {
		r.checkHoldersNeverOverlap(name)
		r.checkFormerHoldersAreFenced(name)
		r.checkHistoryIsLinearizable(name)
	}
}

func start[S io.Closer](t *testing.T, begin func(context.Context) (S, error)) S {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	server, err := begin(ctx)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}
