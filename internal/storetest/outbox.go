package storetest

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/outbox"
)

// Outbox checks the outbox against an in-memory broker.
func Outbox(t *testing.T, database Database) {
	for name, test := range map[string]func(*relayed){
		"publishes exactly what commits":             publishesWhatCommits,
		"a failing key waits alone and keeps order":  failingKeyKeepsOrder,
		"stops flush, and handovers repeat nothing":  stopsFlush,
		"a stop in an outage leaves the rest stored": outageLeavesRows,
	} {
		t.Run(name, func(t *testing.T) {
			r := &relayed{newTrial(t, database), consumertest.NewBroker()}
			r.broker.CreateTopic("out", 1)
			test(r)
		})
	}
}

type relayed struct {
	*trial
	broker *consumertest.Broker
}

func (t *relayed) open(service string, publisher consumer.Publisher) *outbox.Outbox {
	o, err := outbox.Open(t.Context(), t.connect(), publisher, outbox.Config{Service: service, Logger: t.logger()})
	t.must(err)
	return o
}

func (t *relayed) run(o *outbox.Outbox) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- o.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		t.must(<-result)
	})
	t.Cleanup(stop)
	return stop
}

func (t *relayed) enqueue(o *outbox.Outbox, end func(*sqlx.Tx) error, messages ...consumer.Message) {
	t.Helper()
	t.eventually("the transaction", func() bool { // SQLite may be busy
		tx := t.db.MustBegin()
		defer tx.Rollback() //nolint:errcheck // It has usually ended.
		return o.Enqueue(t.Context(), tx, messages...) == nil && end(tx) == nil
	})
}

func numbered(from, to, keys int) (messages []consumer.Message) {
	for n := from; n < to; n++ {
		messages = append(messages, consumer.Message{Topic: "out", Key: []byte(strconv.Itoa(n % keys)), Value: []byte(strconv.Itoa(n))})
	}
	return messages
}

// firstAppearances checks key order and event ids, and returns the number of distinct messages and of repeats.
func (t *relayed) firstAppearances() (distinct, repeats int) {
	t.Helper()
	ids, last := map[string]string{}, map[string]int{}
	for _, m := range t.broker.Messages("out") {
		n, _ := strconv.Atoi(string(m.Value))
		switch id, seen := ids[string(m.Header(outbox.HeaderEventID))]; {
		case seen && id != string(m.Value):
			t.Fatalf("messages %s and %d share an event id", id, n)
		case seen:
			repeats++
		case n+1 <= last[string(m.Key)]:
			t.Fatalf("message %d appeared after %d, or under a second id", n, last[string(m.Key)]-1)
		default:
			ids[string(m.Header(outbox.HeaderEventID))], last[string(m.Key)] = string(m.Value), n+1
		}
	}
	return len(ids), repeats
}

func publishesWhatCommits(t *relayed) {
	o, other := t.open("billing", t.broker), t.open("Billing", t.broker)
	t.enqueue(o, (*sqlx.Tx).Rollback, numbered(0, 1, 1)...)
	t.enqueue(other, (*sqlx.Tx).Commit, numbered(0, 1, 1)...)
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	sent := []consumer.Message{
		{Topic: "out", Key: []byte{}, Value: []byte("\x00\xff'"), Time: at, Headers: []consumer.Header{{Key: "h"}, {Key: outbox.HeaderEventID, Value: []byte("copied")}}},
		{Topic: "out", Time: at},
	}
	t.enqueue(o, (*sqlx.Tx).Commit, sent...)
	tx := t.db.MustBegin()
	if err := o.Enqueue(t.Context(), tx, consumer.Message{Topic: "out", Value: make([]byte, 1<<20)}); !errors.Is(err, consumer.ErrTooLarge) {
		t.Errorf("an oversized message gave %v", err)
	}
	t.must(tx.Rollback())

	t.run(o)
	t.eventually("the relay", func() bool { return t.count("lastcall_outbox") == 1 })
	got := t.broker.Messages("out")
	if len(got) != 2 {
		t.Fatalf("published %+v", got)
	}
	sent[0].Headers = sent[0].Headers[:1]
	for i, m := range got {
		id := m.Header(outbox.HeaderEventID)
		if want := slices.Concat(sent[i].Headers, []consumer.Header{{Key: outbox.HeaderEventID, Value: id}}); len(id) != 36 ||
			!reflect.DeepEqual([]any{m.Key, m.Value, m.Headers, m.Time}, []any{sent[i].Key, sent[i].Value, want, at}) {
			t.Errorf("got %+v, want %+v", m, sent[i])
		}
	}
}

// choosy refuses one value and publishes the rest of the call, as a broker may.
type choosy struct {
	consumer.Publisher
	refuses atomic.Value
}

func (c *choosy) Publish(ctx context.Context, messages ...consumer.Message) error {
	taken := slices.DeleteFunc(slices.Clone(messages), func(m consumer.Message) bool { return string(m.Value) == c.refuses.Load() })
	if err := c.Publisher.Publish(ctx, taken...); err != nil || len(taken) == len(messages) {
		return err
	}
	return errors.New("refused")
}

func failingKeyKeepsOrder(t *relayed) {
	publisher := &choosy{Publisher: t.broker}
	publisher.refuses.Store("10")
	o := t.open("billing", publisher)
	t.enqueue(o, (*sqlx.Tx).Commit, numbered(0, 2500, 2)...) // the stuck key alone fills a batch
	t.run(o)
	t.eventually("the other key", func() bool { return t.count("lastcall_outbox") == 1245 })
	publisher.refuses.Store("")
	t.eventually("the stuck key", func() bool { return t.count("lastcall_outbox") == 0 })
	if distinct, repeats := t.firstAppearances(); distinct != 2500 || repeats > 1 {
		t.Errorf("%d messages and %d repeats", distinct, repeats)
	}
}

func stopsFlush(t *relayed) {
	o := t.open("billing", t.broker)
	stop := t.run(o)
	for round := range 3 {
		t.enqueue(o, (*sqlx.Tx).Commit, numbered(200*round, 200*round+100, 7)...)
		t.eventually("the relay", func() bool { return t.count("lastcall_outbox") == 0 })
		next := t.open("billing", t.broker)
		stopNext := t.run(next)
		t.enqueue(o, (*sqlx.Tx).Commit, numbered(200*round+100, 200*round+200, 7)...)
		stop()
		if distinct, repeats := t.firstAppearances(); distinct != 200*(round+1) || repeats > 0 {
			t.Fatalf("after stop %d: %d messages and %d repeats", round, distinct, repeats)
		}
		o, stop = next, stopNext
	}
}

func outageLeavesRows(t *relayed) {
	o := t.open("billing", t.broker)
	t.broker.Freeze(true)
	t.enqueue(o, (*sqlx.Tx).Commit, numbered(0, 10, 3)...)
	stop := t.run(o)
	t.eventually("a relay", func() bool { return t.count("lastcall_fences") == 1 })
	stop()
	t.eventually("the rows", func() bool { return t.count("lastcall_outbox") == 10 })
	t.broker.Freeze(false)
	t.run(t.open("billing", t.broker))
	t.eventually("the next relay", func() bool { distinct, _ := t.firstAppearances(); return distinct == 10 })
}
