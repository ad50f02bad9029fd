// Package idempotency gives each event one effect in a database, however often
// it is delivered, under SIGKILL too.
//
// It inserts the event's id under a unique key in the handler's own transaction,
// so id and effect commit or roll back together. A copy of the event waits for
// that transaction, and is then acked without running the handler. It works on
// PostgreSQL, MySQL, MariaDB and SQLite. The file docs/idempotency.md states the limits.
package idempotency

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/sqldb"
)

//go:embed schema
var migrations embed.FS

var schema = sqldb.Schema{
	Files: migrations, VersionTable: "lastcall_events_version",
	Probe: "SELECT id, writer, expires_at FROM lastcall_events WHERE 1 = 0",
}

// Schema returns the statements that create the table, for a database/sql driver name.
func Schema(driver string) (string, error) { return schema.Text(driver) }

// Config sets up a [Store]. Only Consumer is required.
type Config struct {
	// Consumer names the effect, such as "billing". Each name applies an event
	// once for each topic, so it must never change: a new name applies every
	// event again. It is not the group, which can then be renamed freely.
	Consumer string
	// Retention is how long an event's id is kept; a copy that comes later takes
	// effect again. Default: 14 days, twice Kafka's default. At least 1 s.
	Retention time.Duration
	// Isolation is that of the handlers' transactions. Default: the server's.
	Isolation sql.IsolationLevel
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store makes handlers idempotent. It is safe for concurrent use.
type Store struct {
	config Config
	*shared
	conflictAt atomic.Pointer[time.Time]
}

// shared is common to a store and those that [Store.For] makes from it.
type shared struct {
	db          sqldb.DB
	keys        keyTable
	connections *connections
	endSweeps   context.CancelFunc
	swept       chan struct{}

	mu     sync.Mutex
	losses map[key]int // connections lost in each event's handler
}

// Handler applies a message in tx. It must return any error that tx gives it,
// and must not commit or roll back. It may be called again after a rollback, so
// it should have no effect outside tx: use package outbox, or [Store.OnceOutside].
type Handler func(ctx context.Context, tx *sqlx.Tx, m *consumer.Message) error

// Open creates or upgrades the table if need be, and starts to sweep expired ids.
// Register the store as a resource after db, so that it closes first.
//
// Handlers use all but one of the connections that db.SetMaxOpenConns has allowed
// by now, or 16 if it has no limit. Further handlers wait.
func Open(ctx context.Context, db *sqlx.DB, config Config) (*Store, error) {
	config.Retention = cmp.Or(config.Retention, 14*24*time.Hour)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	switch {
	case config.Consumer == "":
		return nil, errors.New("idempotency: Consumer is empty")
	case config.Retention < time.Second:
		return nil, fmt.Errorf("idempotency: Retention is %v; it must be at least 1s", config.Retention)
	}
	opened, err := schema.Open(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("idempotency: %w", err)
	}
	if err := opened.Transact(ctx, config.Isolation, func(*sqlx.Tx) error { return nil }); err != nil {
		return nil, fmt.Errorf("idempotency: cannot begin a transaction with Isolation %v: %w", config.Isolation, err)
	}
	sweeps, endSweeps := context.WithCancel(context.Background())
	s := &Store{
		config: config, shared: &shared{
			losses: map[key]int{}, db: opened, keys: newKeyTable(opened.Dialect, config.Retention),
			connections: newConnections(opened), endSweeps: endSweeps, swept: make(chan struct{}),
		},
	}
	go s.sweep(sweeps)
	return s, nil
}

// For returns the store of another effect, under another [Config.Consumer], which
// must not be empty. Two handlers on one topic each need their own, or the second
// would take every event for a duplicate. It shares the connections, sweeps and Close.
func (s *Store) For(consumer string) *Store {
	require(consumer != "", "For needs a name")
	other := &Store{config: s.config, shared: s.shared}
	other.config.Consumer = consumer
	return other
}

// require refuses a wiring mistake at once, where it would otherwise dead-letter every message.
func require(ok bool, need string) {
	if !ok {
		panic("idempotency: " + need)
	}
}

// Close stops the sweeps. It leaves the database open.
func (s *Store) Close() error {
	s.endSweeps()
	<-s.swept
	return nil
}

// Once runs handler in a transaction of its own for each new event.
func (s *Store) Once(eventID EventID, handler Handler) consumer.Handler {
	require(eventID != nil && handler != nil, "Once needs an EventID and a handler")
	work := inTurn(handler)
	return func(ctx context.Context, m *consumer.Message) error {
		k, err := s.keyOf(eventID, m)
		if err != nil {
			return err
		}
		e := &event{ctx: ctx, message: m, key: k, arrived: time.Now()}
		s.apply([]*event{e}, work)
		return e.result
	}
}
