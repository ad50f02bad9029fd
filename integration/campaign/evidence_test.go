package campaign_test

import (
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/outbox"
)

// evidence is all that the checker sees: the topics, the tables, the workers' exits, and the schedule.
type evidence struct {
	sent, outgoing, deadLetters []record
	effects                     []event   // in the order in which they were written
	eventIDs                    []eventID // of the outgoing events
	successes                   []success // by their end
	followUps                   []handling
	ticks                       []tick // by their end
	firstTick, lastTick         int64  // that must have run
	vitals                      []vitals
	workers                     []*replica
	faults                      []*fault
}

type record struct {
	event
	key string
}

type eventID struct {
	event
	id string
}

// handling is a message's place in the topic, and a worker that had it.
type handling struct{ Place, Worker string }

// span lies within the run of a handler or a job.
type span struct{ Began, At time.Time }

type success struct {
	handling
	span
	Key      string
	Followed bool
}

type tick struct {
	span
	Second int64
}

type vitals struct{ Heap, Goroutines int64 }

func (r *rig) gather(lastTick int64) evidence {
	broker, publisher, err := r.cluster.open(r.t.Context())
	r.own(publisher, err)
	admin, err := broker.(operator.Broker).Admin(r.t.Context())
	must(r.t, err)
	defer admin.Close()
	var ids []eventID
	read := func(topic string) (records []record) {
		all, err := admin.Partitions(r.t.Context(), topic)
		must(r.t, err)
		for _, p := range all {
			must(r.t, operator.Scan(r.t.Context(), admin, p, func(m *consumer.Message) error {
				e, err := parseEvent(m)
				records = append(records, record{e, string(m.Key)})
				if topic == r.Out {
					ids = append(ids, eventID{e, string(m.Header(outbox.HeaderEventID))})
				}
				return err
			}))
		}
		return records
	}
	e := evidence{sent: read(r.In), outgoing: read(r.Out), deadLetters: read(r.Dead), workers: r.all, faults: r.faults, firstTick: r.faults[0].began.Unix(), lastTick: lastTick}
	e.eventIDs = ids
	must(r.t, r.db.Select(&e.effects, "SELECT event FROM effects ORDER BY serial"))
	must(r.t, r.db.Select(&e.successes, "SELECT * FROM successes ORDER BY at"))
	must(r.t, r.db.Select(&e.followUps, "SELECT * FROM follow_ups"))
	must(r.t, r.db.Select(&e.ticks, "SELECT * FROM ticks ORDER BY at"))
	must(r.t, r.db.Select(&e.vitals, "SELECT heap, goroutines FROM vitals WHERE worker = $1 ORDER BY at", veteran))
	return e
}
