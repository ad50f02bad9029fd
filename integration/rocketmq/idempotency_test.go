package rocketmq_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/idempotency"
)

func TestEventIDAloneDecidesWhatIsADuplicate(t *testing.T) {
	f := newFixture(t, cluster)
	db := sqlx.MustOpen("sqlite", filepath.Join(t.TempDir(), "effects.db"))
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	db.MustExec("CREATE TABLE effects (event text)")
	store, err := idempotency.Open(t.Context(), db, idempotency.Config{Consumer: "billing", Logger: f.logger()})
	f.must(err)
	t.Cleanup(func() { _ = store.Close() })

	topic := f.topic(1)
	event := func(id, brokerID string) consumer.Message { return text(topic, id, "event", id, "UNIQ_KEY", brokerID) }
	f.publish(event("resent", "A"), event("resent", "B"), event("one", "C"), event("other", "C"), event("poison", "D"))
	var seen journal
	m := f.start(consumer.Topic{Name: topic, Ordering: consumer.OrderNone, Retry: consumer.Retry{Attempts: 2},
		Handler: seen.then(store.Once(idempotency.EventIDHeader("event"), func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES (?)", string(m.Header("event")))
			if string(m.Value) == "poison" && m.Header(consumer.HeaderError) == nil {
				return errBusy
			}
			return err
		}))})
	if retry := f.await(&seen, 6)[5]; retry.Partition >= 0 || string(retry.Header("event")) != "poison" {
		t.Errorf("the retry is %+v", retry)
	}

	replay := *f.await(f.watch("%DLQ%"+f.group), 1)[0]
	replay.Topic = topic
	f.publish(replay, replay)
	f.await(&seen, 8)
	m.stop()
	var effects []string
	f.must(db.Select(&effects, "SELECT event FROM effects"))
	f.same(effects, []string{"resent", "one", "other", "poison"})
}
