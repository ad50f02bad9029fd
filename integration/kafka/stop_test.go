package kafka_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/lifecycle"
)

// Not parallel, so that the logged overhead means something.
func TestStopWaitsForNeitherBacklogNorBackOff(t *testing.T) {
	const total, slow = 100_000, 3000
	f := newFixture(t, 4, nil)
	stuck := []int{4, 8, 90_000}
	f.fillKeyed(0, total, sharing("stuck", stuck...))

	var done, failed, slowRuns journal
	var slowEnded atomic.Pointer[time.Time]
	// Numbers from the limit up keep their workers until the drain, so that a backlog is left.
	upTo := func(limit int) consumer.Topic {
		return consumer.Topic{Concurrency: 256, Handler: func(ctx context.Context, m *consumer.Message) error {
			switch n := numberOf(m); {
			case string(m.Key) == "stuck":
				_ = failed.handle(ctx, m)
				return ack.RetryAfter(time.Hour, errors.New("not now"))
			case n == slow:
				_ = slowRuns.handle(ctx, m)
				<-lifecycle.Draining(ctx)
				time.Sleep(300 * time.Millisecond)
				slowEnded.Store(new(time.Now()))
			case n >= limit && m.Partition == 0:
				<-lifecycle.Draining(ctx)
			}
			return done.handle(ctx, m)
		}}
	}
	first := f.start(upTo(2 * slow))
	slowRuns.await(t, 1)
	first.awaitStatus("the back-off and a backlog in memory", func(s consumer.PartitionStatus) bool { return s.BackingOff == 1 && s.Buffered > 5000 })
	must(t, first.stop())
	t.Logf("the stop ended %v after its slowest handler, with %d messages left", time.Since(*slowEnded.Load()), total-done.count())
	if done.count() > total*9/10 {
		t.Fatalf("the stop worked through the backlog: %d handled", done.count())
	}

	second := f.start(upTo(4 * slow))
	second.awaitOwning(4)
	must(t, second.stop())
	third := f.start(upTo(total))
	done.await(t, total-len(stuck))
	must(t, third.stop())
	done.wantOnceInOrder(t, total-len(stuck))
	failed.wantNumbers(t, stuck[0])
	wantEqual(t, "the committed offset", f.committed(), 1)
}

func TestFullWindowPausesOnlyItsPartition(t *testing.T) {
	t.Parallel()
	const total = 4000
	f := newFixture(t, 2, nil)
	keyOf := func(n int) string { return []string{"stuck", ""}[n%2] }
	f.fillKeyed(0, 400, keyOf)
	var done journal
	var mended atomic.Bool
	m := f.start(consumer.Topic{
		Buffer: consumer.Buffer{Messages: 100}, Retry: consumer.Retry{Attempts: 1e6, MaxBackoff: 200 * time.Millisecond},
		Handler: func(ctx context.Context, m *consumer.Message) error {
			if m.Partition == 0 && !mended.Load() {
				return errors.New("not now")
			}
			return done.handle(ctx, m)
		},
	})
	m.awaitLog(`partition blocked`)
	paused := m.awaitStatus("the pause", func(s consumer.PartitionStatus) bool { return s.Partition == 0 && s.Blocked != nil })
	wantEqual(t, "the blocking key", string(paused.Blocked.Key), "stuck")
	m.awaitLog("stuck")

	f.fillKeyed(400, total, keyOf)
	done.await(t, total/2)
	wantEqual(t, "what the paused partition holds", m.Status()[0].Buffered, paused.Buffered)
	mended.Store(true)
	done.await(t, total)
	must(t, m.stop())
	done.wantOnceInOrder(t, total)
}

func TestStopHandsOverQueuedAndPrefetchedMessages(t *testing.T) {
	t.Parallel()
	const total = 501
	f := newFixture(t, 1, nil)
	f.fillKeyed(0, total, sharing("shared", 0, 3))
	var before, after journal
	// 3 queues behind 0, while 0 and 4 keep both workers from 5 and up.
	m := f.start(consumer.Topic{Concurrency: 2, Handler: func(ctx context.Context, m *consumer.Message) error {
		_ = before.handle(ctx, m)
		if m.Offset == 0 || m.Offset == 4 {
			<-lifecycle.Draining(ctx)
		}
		return nil
	}})
	before.await(t, 4)
	m.awaitStatus("the prefetch", func(s consumer.PartitionStatus) bool { return s.Buffered == total-2 })
	must(t, m.stop())
	before.wantNumbers(t, 0, 1, 2, 4)
	wantEqual(t, "the committed offset", f.committed(), 3)

	m = f.start(consumer.Topic{Handler: after.handle})
	f.awaitCommitted(total)
	must(t, m.stop())
	after.wantNumbers(t, append([]int{3}, span(5, total)...)...)
}

type closer func() error

func (c closer) Close() error { return c() }

func (m *member) newApp(grace time.Duration) *lifecycle.App {
	app := lifecycle.New(lifecycle.Config{Grace: grace, PreStop: lifecycle.NoPreStop, Logger: m.logger})
	app.Add(m.Consumer)
	return app
}

func TestHandlerWritesAndPublishesBeforeResourcesClose(t *testing.T) {
	t.Parallel()
	postgres, err := servers.StartPostgres(t.Context())
	must(t, err)
	defer postgres.Close()
	db, err := sql.Open(postgres.Driver, postgres.DSN)
	must(t, err)
	_, err = db.ExecContext(t.Context(), "CREATE TABLE orders (n int)")
	must(t, err)
	f, out := newFixture(t, 1, nil), newFixture(t, 1, nil)
	publisher := newPublisher(t, f.broker)
	f.fill(0, 1)

	var started, again journal
	m := f.newMember(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
		_ = started.handle(ctx, m)
		<-lifecycle.Draining(ctx)
		time.Sleep(500 * time.Millisecond)
		if _, err := db.ExecContext(ctx, "INSERT INTO orders VALUES ($1)", numberOf(m)); err != nil {
			return err
		}
		return publisher.Publish(ctx, consumer.Message{Topic: out.name, Value: m.Value})
	}})
	app := m.newApp(patience)
	app.Resource("db", db)
	app.Resource("publisher", publisher)
	var rows int
	app.Resource("witness", closer(func() error { return db.QueryRow("SELECT count(*) FROM orders").Scan(&rows) }))
	m.run(app.Run)
	started.await(t, 1)
	must(t, m.stop())
	wantEqual(t, "the number of rows", rows, 1)
	wantEqual(t, "the number of published messages", out.end(out.name), 1)
	wantError(t, db.Ping(), "closed")
	wantError(t, publisher.Publish(t.Context(), consumer.Message{Topic: out.name}), "closed")

	f.fill(1, 2)
	f.start(consumer.Topic{Handler: again.handle})
	f.awaitCommitted(2)
	again.wantNumbers(t, 1)
}

func TestPeerTakesOverWhileLaterPhasesRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2, nil)
	f.tune(func(c *sarama.Config) { c.Consumer.Group.Session.Timeout = 2 * patience })
	topic := consumer.Topic{Handler: new(journal).handle}
	leaver, peer := f.newMember(topic), f.start(topic)
	app, tookOver := leaver.newApp(2*patience), make(chan struct{})
	app.Executor("slow", func(context.Context) error {
		select {
		case <-tookOver:
		case <-t.Context().Done():
		}
		return nil
	})
	leaver.run(app.Run)
	leaver.awaitOwning(1)
	peer.awaitOwning(1)

	began := time.Now()
	leaver.cancel()
	peer.awaitOwning(2)
	t.Logf("the peer took over after %v", time.Since(began))
	close(tookOver)
	must(t, leaver.result())
}

// tightGrace leaves a loaded machine time for the steps that follow a hung one.
const tightGrace = 8 * time.Second

// runWithLaterPhases runs the member in an app. The function that it returns
// stops the app, and requires that it ends on time, unclean, with every phase run.
func (m *member) runWithLaterPhases() (stop func() error) {
	app := m.newApp(tightGrace)
	var phases atomic.Int32
	app.Executor("pool", func(context.Context) error { phases.Add(1); return nil })
	app.Resource("db", closer(func() error { phases.Add(1); return nil }))
	m.run(app.Run)
	return func() error {
		m.t.Helper()
		err := m.stop()
		report := app.Report()
		m.t.Logf("the stop took %v of %v", report.Duration, tightGrace)
		if report.Duration > tightGrace || !errors.Is(err, lifecycle.ErrUnclean) {
			m.t.Errorf("want an unclean stop inside the budget, got %v", err)
		}
		wantEqual(m.t, "the number of later phases that ran", phases.Load(), 2)
		eventually(m.t, "the sockets to close", func() bool { return m.network.open.Load() == 0 })
		return err
	}
}

func TestStopAbandonsHandlerThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	f.fill(0, 10)
	var before, after journal
	m := f.newMember(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
		if _ = before.handle(ctx, m); m.Offset == 5 {
			<-t.Context().Done()
		}
		return nil
	}})
	stop := m.runWithLaterPhases()
	before.await(t, 10)
	wantError(t, stop(), "abandoned "+f.name+"/0@5")
	wantEqual(t, "the committed offset", f.committed(), 5)

	f.start(consumer.Topic{Handler: after.handle})
	f.awaitCommitted(10)
	after.wantNumbers(t, 5)
}

func TestStopDoesNotWaitOutARevokeThatHangs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2, nil)
	f.fill(0, 2)
	var started, revoked journal
	m := f.newMember(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
		_ = started.handle(ctx, m)
		<-lifecycle.Draining(ctx)
		_ = revoked.handle(ctx, m)
		<-t.Context().Done()
		return nil
	}})
	stop := m.runWithLaterPhases()
	started.await(t, 2)
	f.start(consumer.Topic{Handler: new(journal).handle})
	revoked.await(t, 1)
	err := stop()
	wantError(t, err, "abandoned", f.name+"/0@0", f.name+"/1@0")
	if strings.Contains(err.Error(), "leave") {
		t.Error("the member did not leave in time")
	}
	wantEqual(t, "the number of members", len(f.group().Members), 1)
}
