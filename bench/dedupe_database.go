package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/idempotency"
)

var poolSize = metric{"connections", 0}

// ledgerDB is a database with a ledger and both id tables.
type ledgerDB struct {
	dialect
	driver, dsn string
	admin       *sqlx.DB // for all but the contenders' work
	keepIDs     bool     // lastcall_events is not emptied between measurements
}

// applyFunc is a consumeFunc that applies each payment once, and gives it to s.handle after the commit.
type applyFunc func(ctx context.Context, s subscription, d dialect, pool *sqlx.DB) error

func newLedgerDB(ctx context.Context, e *env, d dialect) (*ledgerDB, error) {
	server, err := d.start(ctx, e)
	if err != nil {
		return nil, err
	}
	dsn, err := server.NewDatabase(ctx)
	if err != nil {
		return nil, err
	}
	l := &ledgerDB{dialect: d, driver: server.Driver, dsn: dsn + d.options}
	if l.admin, err = sqlx.Open(l.driver, l.dsn); err != nil {
		return nil, err
	}
	e.closers = append(e.closers, l.admin)
	store, err := idempotency.Open(ctx, l.admin, idempotency.Config{Consumer: consumerName})
	if err != nil {
		return nil, err
	}
	if err := store.Close(); err != nil {
		return nil, err
	}
	return l, execAll(ctx, l.admin, d.tables...)
}

// measure fails unless the ledger then has one row for each message that was counted.
func (l *ledgerDB) measure(ctx context.Context, e *env, b *backlog, connections int, apply applyFunc) (sample, error) {
	reset := []string{"TRUNCATE ledger", "TRUNCATE seen_events"}
	if !l.keepIDs {
		reset = append(reset, "TRUNCATE lastcall_events")
	}
	if err := execAll(ctx, l.admin, reset...); err != nil {
		return nil, err
	}
	pool, err := sqlx.Open(l.driver, l.dsn)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	if err := connectAll(ctx, pool, connections); err != nil {
		return nil, err
	}

	var counted atomic.Int64
	result, err := measureThroughput(ctx, e, newTrial(b), func(ctx context.Context, s subscription) error {
		record := s.handle
		s.handle = func(value []byte) error {
			counted.Add(1)
			return record(receipt(value))
		}
		return apply(ctx, s, l.dialect, pool)
	}, 0)
	if err != nil {
		return nil, err
	}
	var rows, events int64
	if err := l.admin.QueryRowContext(ctx, "SELECT count(*), count(DISTINCT event_id) FROM ledger").Scan(&rows, &events); err != nil {
		return nil, err
	}
	if rows != counted.Load() || events != rows {
		return nil, fmt.Errorf("%d messages were counted, but the ledger has %d rows for %d events", counted.Load(), rows, events)
	}
	result[poolSize] = float64(connections)
	return result, nil
}

// connectAll sizes the pool and opens all its connections, so that logging in is not measured.
func connectAll(ctx context.Context, pool *sqlx.DB, size int) error {
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	for range size {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	return nil
}
