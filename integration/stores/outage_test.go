package stores_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
)

func TestACommitWhoseAnswerIsLostHasOneEffectAndSpendsNoAttempt(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		d, l := through(t, d)
		var calls atomic.Int64
		p := newPod(openStore(t, d.Connect(t), idempotency.Config{}), shape, func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			if calls.Add(1) == 1 {
				l.loseCommit.Store(true)
			}
			return effect(ctx, tx, m)
		})
		p.settle(t, events(0, 3))
		if calls.Load() != 3 || l.loseCommit.Load() {
			t.Errorf("%d calls, want 3; an answer was lost: %v", calls.Load(), !l.loseCommit.Load())
		}
		expectOneEffectEach(t, admin, 3)
	})
}

func TestARefusedConnectionSpendsNoAttempt(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		d, l := through(t, d)
		db := d.Connect(t)
		p := newPod(openStore(t, db, idempotency.Config{}), shape, effect)
		l.refusing.Store(true)
		db.SetMaxIdleConns(0)
		sqltest.Eventually(t, "the pool is empty", func() bool { return db.Stats().OpenConnections == 0 })
		for _, err := range p(sqltest.Bounded(t), events(0, 3)) {
			if !ack.Decide(err).Free {
				t.Errorf("got %v", err)
			}
		}
		l.refusing.Store(false)
		p.deliver(t, events(0, 3))
		expectOneEffectEach(t, admin, 3)
	})
}

func TestAKilledConnectionSpendsNoAttempt(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		var calls atomic.Int64
		p := newPod(openStore(t, d.Connect(t), idempotency.Config{}), shape, func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			kill := func() {
				var id int
				err := tx.GetContext(ctx, &id, d.Pick("SELECT pg_backend_pid()", "SELECT connection_id()"))
				if err == nil {
					_, err = admin.ExecContext(ctx, fmt.Sprintf(d.Pick("SELECT pg_terminate_backend(%d, 30000)", "KILL %d"), id))
				}
				if err != nil {
					t.Error(err)
				}
			}
			call := calls.Add(1)
			if call == 1 { // before a statement
				kill()
			}
			if err := effect(ctx, tx, m); err != nil {
				return fmt.Errorf("with its cause hidden: %s", err.Error())
			}
			if call == 2 { // before the commit
				kill()
			}
			return nil
		})
		p.settle(t, events(0, 1))
		if calls.Load() != 3 {
			t.Errorf("%d calls, want 3", calls.Load())
		}
		expectOneEffectEach(t, admin, 1)
	})
}

func TestAHandlersOwnNetworkErrorSpendsAnAttempt(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		store := openStore(t, d.Connect(t), idempotency.Config{})
		for _, own := range []error{&net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}, io.ErrUnexpectedEOF, driver.ErrBadConn, context.DeadlineExceeded} {
			expectBlamed(t, newPod(store, shape, func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
				if m.Offset == 1 {
					return own
				}
				return effect(ctx, tx, m)
			})(sqltest.Bounded(t), events(0, 3)), 1)
		}
		expectOneEffectEach(t, admin, 2)
	})
}
