package stores_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
)

// collide runs two pods whose first transactions both run first, and only then second.
// The statements get the pod's number and the other's. It returns the text of the error that the loser got.
func collide(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string, isolation sql.IsolationLevel, first, second string) string {
	sqltest.Exec(t, admin, "DROP TABLE IF EXISTS accounts")
	sqltest.Exec(t, admin, "CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL)")
	sqltest.Exec(t, admin, "INSERT INTO accounts VALUES (0, 0), (1, 0)")
	// MariaDB answers in German if its translations are installed.
	d = d.With(d.Pick("deadlock_timeout=20ms", "lc_messages=de_DE"))
	var arrived atomic.Int64
	var lost atomic.Pointer[error]
	met := make(chan struct{})
	var pods [2]pod
	for i := range pods {
		own := strings.NewReplacer("{mine}", fmt.Sprint(i), "{theirs}", fmt.Sprint(1-i))
		store := openStore(t, d.Connect(t), idempotency.Config{Isolation: isolation})
		var meet sync.Once
		pods[i] = newPod(store, shape, func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			_, err := tx.ExecContext(ctx, own.Replace(first))
			meet.Do(func() {
				if arrived.Add(1) == 2 {
					close(met)
				}
				select {
				case <-met:
				case <-ctx.Done():
				}
			})
			if err == nil {
				_, err = tx.ExecContext(ctx, own.Replace(second))
			}
			if err != nil {
				lost.Store(&err)
				return fmt.Errorf("moving money: %w", err)
			}
			return effect(ctx, tx, m)
		})
	}
	// One message each makes the collision certain. The rest collide as they may.
	for _, round := range [][2]int{{0, 1}, {2, 5}} {
		var all sync.WaitGroup
		for i, p := range pods {
			all.Go(func() { p.settle(t, events(round[0]+i*round[1], round[0]+(i+1)*round[1])) })
		}
		all.Wait()
	}
	expectOneEffectEach(t, admin, 12)
	if lost.Load() == nil {
		t.Fatal("no transaction lost")
	}
	return (*lost.Load()).Error()
}

func TestADeadlockSpendsNoAttempt(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		const add = "UPDATE accounts SET balance = balance + 1 WHERE id = "
		text := collide(t, d, admin, shape, sql.LevelDefault, add+"{mine}", add+"{theirs}")
		if !strings.Contains(strings.ToLower(text), "deadlock") || sqltest.Count(t, admin, "accounts WHERE balance = 12") != 2 {
			t.Errorf("the balances are wrong, or this is not the expected error: %s", text)
		}
	})
}

func TestASerializationFailureSpendsNoAttempt(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		text := collide(t, d, admin, shape, sql.LevelSerializable, "SELECT sum(balance) FROM accounts", "UPDATE accounts SET balance = balance + 1")
		if sqltest.Count(t, admin, "accounts WHERE balance = 12") != 2 {
			t.Errorf("the balances are wrong after %s", text)
		}
	})
}

// The servers may have no translations, so they are told what to say.
func TestAConflictIsKnownByItsCodeAndNotItsText(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		var failed atomic.Bool
		p := newPod(openStore(t, d.Connect(t), idempotency.Config{}), shape, func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) (err error) {
			switch {
			case m.Offset == 1 && !failed.Swap(true):
				_, err = tx.ExecContext(ctx, d.Pick("DO $$ BEGIN RAISE 'konnte Zugriff nicht serialisieren' USING ERRCODE = '40001'; END $$",
					"SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213, MESSAGE_TEXT = 'Verklemmung'"))
			case m.Offset == 2:
				_, err = tx.ExecContext(ctx, d.Pick("DO $$ BEGIN RAISE 'deadlock detected 40001'; END $$",
					"SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'Deadlock found 1213'"))
			default:
				err = effect(ctx, tx, m)
			}
			return err
		})
		expectBlamed(t, p(sqltest.Bounded(t), events(0, 4)), 2)
		expectOneEffectEach(t, admin, 3)
	})
}

func TestAConstraintThatFailsAtCommitBlamesOnlyItsMessage(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"pgx", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			inEachShapeOn(t, sqltest.New(t, driver), func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
				sqltest.Exec(t, admin, "ALTER TABLE effects ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED; INSERT INTO effects VALUES (17)")
				db := d.Connect(t)
				db.SetMaxOpenConns(3)
				p := newPod(openStore(t, db, idempotency.Config{}), shape, effect)
				expectBlamed(t, p(sqltest.Bounded(t), events(0, 40)), 17)
				sqltest.Exec(t, admin, "DELETE FROM effects WHERE n = 17")
				p.deliver(t, events(0, 40))
				expectOneEffectEach(t, admin, 40)
			})
		})
	}
}
