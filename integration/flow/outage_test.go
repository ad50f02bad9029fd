package flow_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/integration/servers"
)

// The handler is a plain one. The idempotency store would make the test easier, since it marks an outage's errors itself.
func TestDatabaseOutageDeadLettersNothingAndClearsUnaided(t *testing.T) {
	t.Parallel()
	outage := 5 * time.Second
	if servers.FullSize() {
		outage = 2 * time.Minute
	}
	server, err := servers.StartPostgres(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	db := sqlx.MustOpen(server.Driver, server.DSN)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	db.MustExec("CREATE TABLE handled (topic text, n text)")

	type load struct {
		*topic
		messages, keys int
		failures       atomic.Int64
	}
	var loads []*load
	for _, system := range systems {
		for _, size := range [][2]int{{3000, 1000}, {50, 1}, {1, 1}} {
			l := &load{topic: newTopic(t, system, 4), messages: size[0], keys: size[1]}
			l.start(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
				_, err := db.ExecContext(ctx, "INSERT INTO handled VALUES ($1, $2)", m.Topic, string(m.Value))
				if err != nil {
					l.failures.Add(1)
				}
				return err
			}})
			loads = append(loads, l)
		}
	}
	loads[0].must(server.RestartAround(t.Context(), func() {
		for _, l := range loads {
			l.send(l.messages, l.keys)
		}
		for _, l := range loads {
			l.eventually("a failure", func() bool { return l.failures.Load() > 0 })
		}
		time.Sleep(outage)
	}))
	up := time.Now()
	for _, l := range loads {
		name := fmt.Sprintf("%s, %d messages under %d keys", l.system, l.messages, l.keys)
		l.eventually("the backlog of "+name, func() bool {
			var n int
			return db.Get(&n, "SELECT count(DISTINCT n) FROM handled WHERE topic = $1", l.name) == nil && n == l.messages
		})
		t.Logf("%s: %d failed calls in %v; clear by %v after it", name, l.failures.Load(), outage, time.Since(up).Round(time.Second))
	}
	for _, l := range loads {
		if n := len(l.deadLetters.all()); n > 0 {
			t.Errorf("%s: %d dead letters", l.system, n)
		}
	}
}
