// Package outbox publishes messages if, and only if, a transaction commits.
//
// [Outbox.Enqueue] writes them in the transaction. A relay, which one replica at
// a time runs, publishes them in order for each key and deletes each once the
// broker has confirmed it. After a crash some are published again, with the same
// [HeaderEventID]. The file docs/outbox.md states the limits.
package outbox

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"go.opentelemetry.io/otel/attribute"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/internal/telemetry"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

// HeaderEventID has a UUID that is the same in every copy of a message. Give it to idempotency.EventIDHeader.
const HeaderEventID = "lastcall-event-id"

//go:embed schema
var migrations embed.FS

var schema = sqldb.Schema{
	Files: migrations, VersionTable: "lastcall_outbox_version",
	Probe: "SELECT id, service, lane, created_at, message FROM lastcall_outbox WHERE 1 = 0",
}

// Schema returns the statements that create the table, for a database/sql
// driver name. The relay also needs those of [sqllock.Schema].
func Schema(driver string) (string, error) { return schema.Text(driver) }

// Config sets up an [Outbox]. Only Service is required.
type Config struct {
	// Service is shared by the replicas, and keeps their messages apart from
	// those of other services in the table. It must stay the same across deploys.
	Service string
	// MaxMessageBytes is the most that Enqueue takes in one message's key, value
	// and headers. Keep it below the broker's limit. Default: 1,000,000.
	MaxMessageBytes int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Outbox enqueues messages and relays them. Add it to a [lifecycle.App], or call
// [Outbox.Run]; without that, on at least one replica, nothing is published.
type Outbox struct {
	config    Config
	db        sqldb.DB
	publisher consumer.Publisher
	leader    *lock.Leader

	// sending ends when a stop can wait no longer for the broker.
	sending    context.Context
	endSending context.CancelFunc
}

var _ lifecycle.Flusher = (*Outbox)(nil)

// relayTTL is how long a dead relay keeps the others waiting.
const relayTTL = 5 * time.Second

// Open creates or upgrades the tables if need be. The caller keeps db and publisher, and closes them after the stop.
func Open(ctx context.Context, db *sqlx.DB, publisher consumer.Publisher, config Config) (*Outbox, error) {
	config.MaxMessageBytes = cmp.Or(config.MaxMessageBytes, 1_000_000)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	lockName := "outbox/" + config.Service
	switch {
	case config.Service == "" || lock.CheckName(lockName) != nil:
		return nil, fmt.Errorf("outbox: Service is %.64q; it must be 1 to 248 bytes of UTF-8 without NUL", config.Service)
	case config.MaxMessageBytes < 0:
		return nil, fmt.Errorf("outbox: MaxMessageBytes is %d; it must be positive", config.MaxMessageBytes)
	case publisher == nil:
		return nil, errors.New("outbox: the publisher is nil")
	}
	opened, err := schema.Open(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	leases, err := sqllock.Open(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	locker, err := lock.New(leases, lock.Config{TTL: relayTTL, Logger: config.Logger})
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	o := &Outbox{config: config, db: opened, publisher: publisher}
	o.sending, o.endSending = context.WithCancel(context.Background())
	o.leader = locker.Elect(lockName, o.relay)
	return o, nil
}

// Enqueue writes messages, of which it takes Topic, Key, Value, Headers and Time,
// in tx. Each gets a new [HeaderEventID] in place of any lastcall- headers that
// it had. A message that is too large gives [consumer.ErrTooLarge].
//
// Messages of one topic and key are published in the order of these calls, if
// each transaction commits before the next one enqueues. Handlers of one key,
// and transactions that first lock the entity's row, meet that condition.
func (o *Outbox) Enqueue(ctx context.Context, tx *sqlx.Tx, messages ...consumer.Message) error {
	const maxRows, maxBytes = 1000, 4 << 20 // for one statement
	var args []any
	rows, bytes := 0, 0
	for i, m := range messages {
		text, err := encode(m.Traced(ctx), o.config.MaxMessageBytes)
		if err != nil {
			return fmt.Errorf("outbox: %w", err)
		}
		if drill.Current() != nil {
			continue // production's relay would publish the row
		}
		args, rows, bytes = append(args, o.config.Service, laneOf(m), text), rows+1, bytes+len(text)
		if rows < maxRows && bytes < maxBytes && i < len(messages)-1 {
			continue
		}
		insert := "INSERT INTO lastcall_outbox (service, lane, created_at, message) VALUES " + strings.Repeat(",(?, ?, {now}, ?)", rows)[1:]
		if _, err := tx.ExecContext(ctx, o.db.Dialect.SQL(insert), args...); err != nil {
			return fmt.Errorf("outbox: %w", err)
		}
		args, rows, bytes = args[:0], 0, 0
	}
	return nil
}

// Run relays until ctx ends, and then flushes. End ctx only after whatever enqueues has stopped.
func (o *Outbox) Run(ctx context.Context) error {
	return lifecycle.RunAlone(ctx, o, 20*time.Second, o.config.Logger)
}

// Name implements [lifecycle.Component].
func (o *Outbox) Name() string { return fmt.Sprintf("outbox %q", o.config.Service) }

// Start implements [lifecycle.Component].
func (o *Outbox) Start(ctx context.Context, fail func(error)) error {
	telemetry.From(ctx).Observe(o.reportAge, telemetry.OutboxAge)
	return o.leader.Start(ctx, fail)
}

// reportAge asks the table, so that it is right when no relay runs, too. It reports nothing if the database does not answer.
func (o *Outbox) reportAge(report telemetry.Report) {
	ctx, cancel := context.WithTimeout(o.sending, time.Second)
	defer cancel()
	var micros int64
	const oldest = "SELECT coalesce((SELECT {now} - created_at FROM lastcall_outbox WHERE service = ? ORDER BY id LIMIT 1), 0)"
	if wait.Tell(ctx, func() error { return o.db.Row(ctx, oldest, []any{o.config.Service}, &micros) }) == nil {
		report(telemetry.OutboxAge, micros/1e6, attribute.String("lastcall.service", o.config.Service))
	}
}

// Flushes implements [lifecycle.Flusher].
func (o *Outbox) Flushes() {}

// Stop implements [lifecycle.Component]. It waits while this or another replica
// relays what is enqueued by now, for at most 5 s, and less if that makes no
// progress. What is left is safe in the table, and is reported as handed over.
func (o *Outbox) Stop(b lifecycle.Budget) (lifecycle.Summary, error) {
	began := time.Now()
	pending, left, err := o.flush(b.Work)
	if err != nil {
		o.config.Logger.Warn("cannot tell whether the outbox is flushed; the next relay will publish the rest", "error", err)
	} else if left > 0 {
		o.config.Logger.Warn("the outbox was not flushed; the next relay will publish the rest", "left_at_most", left)
	}
	// A publish that is under way gets a moment, since cutting it off would repeat it.
	defer time.AfterFunc(time.Second, o.endSending).Stop()
	defer context.AfterFunc(b.Settle, o.endSending)()
	summary, err := o.leader.Stop(b)
	o.endSending()
	summary.Finished, summary.HandedOver = max(pending-left, 0), left
	summary.Phases = []lifecycle.Phase{{Name: "flush", Duration: time.Since(began)}}
	return summary, err
}

func (o *Outbox) flush(ctx context.Context) (pending, left int, err error) {
	if drill.Current() != nil {
		return 0, 0, nil // any rows are production's
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	get := func(query string, args []any, into ...any) error {
		return o.db.Row(ctx, query, append([]any{o.config.Service}, args...), into...)
	}
	var last int64
	err = get("SELECT count(*), coalesce(max(id), 0) FROM lastcall_outbox WHERE service = ?", nil, &pending, &last)
	const patience = 2 * time.Second
	progressAt := time.Now()
	for left = pending; err == nil && left > 0 && time.Since(progressAt) < patience && wait.Sleep(ctx, 20*time.Millisecond); {
		before := left
		if err = get("SELECT count(*) FROM lastcall_outbox WHERE service = ? AND id <= ?", []any{last}, &left); left < before {
			progressAt = time.Now()
		}
	}
	return pending, left, err
}
