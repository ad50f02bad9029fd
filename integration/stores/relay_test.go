package stores_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/outbox"
)

func openOutbox(t *testing.T, db *sqlx.DB, publisher consumer.Publisher) *outbox.Outbox {
	t.Helper()
	o, err := outbox.Open(sqltest.Bounded(t), db, publisher, outbox.Config{Service: "billing", Logger: quiet})
	must(t, err)
	return o
}

func run(t *testing.T, o *outbox.Outbox) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- o.Run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); must(t, <-result) })
	t.Cleanup(stop)
	return stop
}

// stage enqueues numbered messages of one key, and leaves the transaction open.
func stage(t *testing.T, db *sqlx.DB, o *outbox.Outbox, from, to int) *sqlx.Tx {
	t.Helper()
	tx, err := db.BeginTxx(t.Context(), nil)
	must(t, err)
	var messages []consumer.Message
	for _, n := range span(from, to) {
		messages = append(messages, consumer.Message{Topic: "out", Key: []byte("key"), Value: []byte(strconv.Itoa(n))})
	}
	must(t, o.Enqueue(sqltest.Bounded(t), tx, messages...))
	return tx
}

func enqueue(t *testing.T, db *sqlx.DB, o *outbox.Outbox, from, to int) {
	t.Helper()
	must(t, stage(t, db, o, from, to).Commit())
}

func span(from, to int) (all []int) {
	for n := from; n < to; n++ {
		all = append(all, n)
	}
	return all
}

type publisherFunc func(context.Context, ...consumer.Message) error

func (f publisherFunc) Publish(ctx context.Context, messages ...consumer.Message) error {
	return f(ctx, messages...)
}

// topic is a publisher that keeps what it gets.
type topic struct {
	mu       sync.Mutex
	messages []consumer.Message
}

func (p *topic) Publish(_ context.Context, messages ...consumer.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.messages = append(p.messages, messages...)
	return nil
}

// read returns the numbers in the order of their first appearance, and requires that each has one event id of its own.
func (p *topic) read(t *testing.T) (first []int, repeats int) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	ids, numbers := map[int]string{}, map[string]int{}
	for _, m := range p.messages {
		n, err := strconv.Atoi(string(m.Value))
		must(t, err)
		id := string(m.Header(outbox.HeaderEventID))
		if _, used := numbers[id]; !used && ids[n] == "" {
			ids[n], numbers[id], first = id, n, append(first, n)
		} else if ids[n] != id {
			t.Fatalf("message %d has the id %q, and first had %q", n, id, ids[n])
		}
	}
	return first, len(p.messages) - len(first)
}

func (p *topic) await(t *testing.T, want ...int) {
	t.Helper()
	var got []int
	sqltest.Eventually(t, "the messages are published", func() bool { got, _ = p.read(t); return len(got) >= len(want) })
	if !slices.Equal(got, want) {
		t.Fatalf("published %v, want %v", got, want)
	}
}

func TestGapsAndARestoreStallNothing(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		var out topic
		db := d.Connect(t)
		o := openOutbox(t, db, &out)
		enqueue(t, db, o, 1, 4)
		slow := stage(t, db, o, 4, 5)
		enqueue(t, db, o, 5, 6)
		must(t, stage(t, db, o, 6, 7).Rollback())
		stop := run(t, o)
		out.await(t, 1, 2, 3, 5)
		sqltest.Eventually(t, "the sent rows are deleted, beside the open transaction", func() bool { return sqltest.Count(t, db, "lastcall_outbox") == 0 })
		must(t, slow.Commit())
		out.await(t, 1, 2, 3, 5, 4)
		stop()
		enqueue(t, db, o, 7, 9)

		// As from a dump: the tables, their rows with their ids, and on PostgreSQL the sequence's position.
		restored := sqltest.New(t, d.Driver)
		applySchemas(t, restored)
		fresh := restored.Connect(t)
		for _, table := range []string{"lastcall_outbox", "lastcall_fences"} {
			copyRows(t, fresh, db, table)
		}
		if d.Server == sqltest.Postgres {
			var position string
			must(t, db.Get(&position, "SELECT last_value FROM lastcall_outbox_id_seq"))
			sqltest.Exec(t, fresh, "SELECT setval('lastcall_outbox_id_seq', "+position+")")
		}
		o = openOutbox(t, fresh, &out)
		enqueue(t, fresh, o, 9, 11)
		run(t, o)
		out.await(t, 1, 2, 3, 5, 4, 7, 8, 9, 10)
	})
}

func copyRows(t *testing.T, to, from *sqlx.DB, table string) {
	t.Helper()
	rows, err := from.QueryxContext(sqltest.Bounded(t), "SELECT * FROM "+table)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		values, err := rows.SliceScan()
		must(t, err)
		insert, args, err := sqlx.In("INSERT INTO "+table+" VALUES (?)", values)
		must(t, err)
		_, err = to.ExecContext(sqltest.Bounded(t), to.Rebind(insert), args...)
		must(t, err)
	}
	must(t, rows.Err())
}

func TestAFrozenRelayIsReplacedAndOnlyRepeatsWhenItWakes(t *testing.T) {
	sqltest.OnEachDriver(t, func(t *testing.T, d sqltest.Database) {
		var out topic
		db := d.Connect(t)
		next := openOutbox(t, db, &out)
		for n := 1; n <= 5; n++ {
			enqueue(t, db, next, n, n+1)
		}
		remote, l := through(t, d)
		var frozen atomic.Bool
		thaw, wake := context.WithCancel(t.Context())
		defer wake()
		stopFirst := run(t, openOutbox(t, remote.Connect(t), publisherFunc(func(ctx context.Context, messages ...consumer.Message) error {
			if string(messages[0].Value) == "3" && !frozen.Load() {
				l.cut.Store(true)
				frozen.Store(true)
				<-thaw.Done()
			}
			return out.Publish(ctx, messages...)
		})))
		sqltest.Eventually(t, "the relay freezes", frozen.Load)
		began := time.Now()
		for n := 6; n <= 10; n++ {
			enqueue(t, db, next, n, n+1)
		}
		stopNext := run(t, next)
		out.await(t, span(1, 11)...)
		if took := time.Since(began); took > 15*time.Second {
			t.Errorf("the takeover took %v; the promise is about 5s", took)
		}
		l.cut.Store(false)
		wake()
		sqltest.Eventually(t, "the woken relay repeats its message", func() bool { _, repeats := out.read(t); return repeats >= 3 })
		stopNext()
		enqueue(t, db, next, 11, 13)
		out.await(t, span(1, 13)...) // the first is the relay again
		l.sever()
		stopFirst()
	})
}
