package stores_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/integration/servers"
)

func TestSweepingABacklogKeepsHandlersMovingAndFreshRows(t *testing.T) {
	expired := 100_000
	if servers.FullSize() {
		expired = 1_000_000
	}
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		admin := d.Connect(t)
		sqltest.Exec(t, admin, "CREATE TABLE effects (n integer NOT NULL)")
		first := openStore(t, admin, idempotency.Config{})
		newPod(first, "batch", effect).deliver(t, events(0, 5))
		must(t, first.Close())
		enqueue(t, admin, openOutbox(t, admin, consumertest.NewBroker()), 0, 3)
		sqltest.Exec(t, admin, "UPDATE lastcall_outbox SET created_at = 0")
		sqltest.Exec(t, admin, fmt.Sprintf(d.Pick("INSERT INTO lastcall_events SELECT int8send(n), 0, n FROM generate_series(1, %d) n",
			"INSERT INTO lastcall_events SELECT lpad(seq, 9, '0'), 0, seq FROM seq_1_to_%d"), expired))

		// The oldest go first, so this measures the backlog without the cost of counting it.
		backlog := fmt.Sprintf("SELECT greatest(%d - min(expires_at), 0) FROM lastcall_events", expired+1)
		// Each pod notes how much of the backlog is left whenever it has finished some messages.
		var sent, midway atomic.Int64
		sent.Store(5)
		var pods sync.WaitGroup
		defer pods.Wait()
		for _, shape := range shapes {
			db := d.Connect(t)
			db.SetMaxOpenConns(3)
			p := newPod(openStore(t, db, idempotency.Config{}), shape, effect)
			pods.Go(func() {
				ctx := t.Context()
				for left, before, idle := expired, 0, 0; left > 0 && !t.Failed(); before = left {
					to := int(sent.Add(5))
					p.settle(t, append(events(to-5, to), events(0, 1)...))
					if err := db.GetContext(ctx, &left, backlog); err != nil {
						t.Error(err)
					}
					if left > 0 && left < expired {
						midway.Add(1)
					}
					if idle++; left != before {
						idle = 0
					} else if idle > 2000 {
						t.Errorf("the sweep has stalled with %d left", left)
					}
				}
			})
		}
		pods.Wait()
		t.Logf("handlers finished %d times during the sweep", midway.Load())
		if midway.Load() < 3 {
			t.Error("the backlog went in one piece, or handlers waited for it")
		}
		newPod(openStore(t, admin, idempotency.Config{}), "batch", effect).deliver(t, events(0, 10))
		expectOneEffectEach(t, admin, int(sent.Load()))
		if ids, unsent := sqltest.Count(t, admin, "lastcall_events WHERE writer <> 0"), sqltest.Count(t, admin, "lastcall_outbox"); ids != int(sent.Load()) || unsent != 3 {
			t.Errorf("%d of %d fresh ids and %d of 3 unsent messages are left", ids, sent.Load(), unsent)
		}
	})
}
