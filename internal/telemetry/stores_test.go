package telemetry_test

import (
	"context"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"go.opentelemetry.io/otel/trace"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/locktest"
	"github.com/lastcall/lastcall/outbox"
	"github.com/lastcall/lastcall/scheduler"
)

func (w *world) database() *sqlx.DB {
	db := sqlx.MustOpen("sqlite", ":memory:")
	db.SetMaxOpenConns(1)
	w.app.Resource("db", db)
	return db
}

func TestGroupedTransactionKeepsTracesAndTopicsApart(t *testing.T) {
	inWorld(t, func(w *world) {
		db := w.database()
		store := must(idempotency.Open(w.Context(), db, idempotency.Config{Consumer: "billing", Logger: quiet}))
		w.app.Resource("store", store)
		out := must(outbox.Open(w.Context(), db, w.Broker, outbox.Config{Service: "billing", Logger: quiet}))
		w.app.Add(out)
		handled := map[*sqlx.Tx]int{}
		handler := store.OnceGrouped(idempotency.EventIDHeader("id"), func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			time.Sleep(time.Millisecond) // so that the others gather
			handled[tx]++
			return out.Enqueue(ctx, tx, consumer.Message{Topic: "invoices", Headers: m.Headers})
		})
		w.CreateTopic("refunds", 1)
		w.CreateTopic("invoices", 1)
		invoiced := map[string]trace.TraceID{}
		w.consume(
			consumer.Topic{Handler: handler, Ordering: consumer.OrderNone},
			consumer.Topic{Name: "refunds", Handler: handler, Ordering: consumer.OrderNone},
			consumer.Topic{Name: "invoices", Concurrency: 1, Handler: func(ctx context.Context, m *consumer.Message) error {
				invoiced[id(m)] = trace.SpanContextFromContext(ctx).TraceID()
				return nil
			}})
		sent := map[string]trace.TraceID{}
		for id, topic := range map[string]string{"a": "orders", "b": "orders", "c": "orders", "d": "refunds", "e": "refunds"} {
			sent[id] = w.send(topic, id).TraceID()
		}
		w.Duplicate("orders")
		w.Duplicate("refunds")
		w.start()
		time.Sleep(5 * time.Second)
		w.expect("lastcall.idempotency.duplicates", values{"orders": 3, "refunds": 2})
		if err := w.stop(); err != nil || len(handled) == len(sent) {
			w.Fatalf("%d transactions, and the stop gave %v", len(handled), err)
		}
		for id, want := range sent {
			if invoiced[id] != want {
				w.Errorf("%s was sent in trace %v, and invoiced in %v", id, want, invoiced[id])
			}
		}
	})
}

func TestOutboxAge(t *testing.T) {
	inWorld(t, func(w *world) {
		db := w.database()
		out := must(outbox.Open(w.Context(), db, w.Broker, outbox.Config{Service: "billing", Logger: quiet}))
		w.app.Add(out)
		tx := db.MustBegin()
		if err := out.Enqueue(w.Context(), tx, consumer.Message{Topic: "orders"}); err != nil {
			w.Fatal(err)
		}
		tx.MustExec("UPDATE lastcall_outbox SET created_at = created_at - 90000000") // the database has the real clock
		if err := tx.Commit(); err != nil {
			w.Fatal(err)
		}
		w.RefuseWrites("orders", errSecret)
		w.start()
		if age := w.series("lastcall.outbox.age")["service=billing"]; age < 90 || age > 150 {
			w.Errorf("the age is %v s", age)
		}
		w.RefuseWrites("orders", nil)
		time.Sleep(2 * time.Second)
		w.expect("lastcall.outbox.age", values{"service=billing": 0})
	})
}

func TestLostLeasesAreCounted(t *testing.T) {
	inWorld(t, func(w *world) {
		store := new(locktest.Store)
		locker := must(lock.New(store, lock.Config{TTL: 3 * time.Second, Logger: quiet}))
		ctx := lifecycle.WithTelemetry(w.Context(), nil, w.meters)
		_ = must(locker.Try(ctx, "released")).Release()
		must(locker.Try(ctx, "lost"))
		store.Fail(errSecret)
		time.Sleep(time.Minute)
		w.expect("lastcall.lock.leases.lost", values{"": 1})
	})
}

func TestJobRuns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.app.Add(must(scheduler.New(new(locktest.Store), scheduler.Config{Service: "billing", Logger: quiet, Jobs: []scheduler.Job{{
			Name: "report", Schedule: "@hourly",
			Run: func(ctx context.Context, run scheduler.Run) error {
				switch run.Instant.Hour() {
				case 1:
					return errSecret
				case 3:
					<-ctx.Done()
					return ctx.Err()
				}
				return nil
			},
		}}})))
		time.Sleep(time.Minute)
		w.start()
		time.Sleep(3 * time.Hour)
		_ = w.stop()
		w.expect("lastcall.job.runs", values{"job=report,outcome=failed": 1, "job=report,outcome=succeeded": 1, "job=report,outcome=cut-short": 1})
		if runs := w.named("run report", 3); attr(runs[0], "error.type") != "_OTHER" || attr(runs[1], "error.type") != "" || runs[0].Parent().IsValid() {
			w.Errorf("%v, then %v", runs[0].Attributes(), runs[1].Attributes())
		}
	})
}
