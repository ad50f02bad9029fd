package idempotency

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/internal/sqldb"
)

// connections limits how many transactions run at once. A connection goes
// straight to the next that waits: the pool keeps only two idle by default, and
// would close and reopen the rest all the time.
type connections struct {
	db      *sqlx.DB
	slots   chan struct{}
	handOff chan connection
}

type connection struct {
	*sqlx.Conn
	taken time.Time
}

func newConnections(db sqldb.DB) *connections {
	limit := 16
	if allowed := db.Stats().MaxOpenConnections; allowed > 0 {
		limit = max(allowed-1, 1) // one is left for leases, the outbox and sweeps
	}
	if db.Dialect == sqldb.SQLite { // has one writer at a time
		limit = 1
	}
	return &connections{db: db.DB, slots: make(chan struct{}, limit), handOff: make(chan connection)}
}

func (c *connections) take(ctx context.Context) (connection, error) {
	select {
	case conn := <-c.handOff:
		return conn, nil
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return connection{}, context.Cause(ctx)
	}
	conn, err := c.db.Connx(ctx)
	if err != nil {
		<-c.slots
	}
	return connection{conn, time.Now()}, err
}

func (c *connections) put(conn connection, sound bool) {
	// Going back to the pool now and then serves its other users, and its limit on a connection's age.
	const maxHold = 100 * time.Millisecond
	if sound && time.Since(conn.taken) < maxHold {
		select {
		case c.handOff <- conn:
			return
		default:
		}
	}
	_ = conn.Close() // it fails only if a broken connection has closed itself
	<-c.slots
}

// within counts do, which takes one connection at a time from the pool itself, against the limit.
func (c *connections) within(ctx context.Context, do func() error) error {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
		return do()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
