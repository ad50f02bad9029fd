package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/google/uuid"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/integration/servers"
)

const (
	largeTableRows = 5_000_000
	// originTopic keeps every measurement's topic in one scope, and so in one part of the index.
	originTopic = "payments"

	largeMethod = "Each shape runs on an empty id table, and on tables that start with 5 million ids in the same scope. " +
		"Those were inserted in sorted order, so their pages are nearly full. Each measurement has a new topic of unseen ids, " +
		"which an origin header keeps in that scope, and which stay in a large table."
)

func (r *dedupeRig) largeCase() benchCase { return r.tableCase("dedupe-large/", orderedIDs, randomIDs) }

// cachedCase has a server of its own, whose cache holds the table.
func cachedCase(d dialect, start func(context.Context) (*servers.SQL, error)) benchCase {
	d.settings += " Unlike the defaults, it has 2 GiB of cache and of log."
	d.start = lazy(func(ctx context.Context) (*servers.SQL, error) {
		s, err := start(ctx)
		if err != nil {
			return nil, err
		}
		if err := d.enlarge(ctx, s); err != nil {
			return nil, errors.Join(err, s.Close())
		}
		return s, nil
	})
	return (&dedupeRig{dialect: d}).tableCase("dedupe-cached/", randomIDs)
}

func (r *dedupeRig) tableCase(suite string, kinds ...idKind) benchCase {
	large := make([]*ledgerDB, len(kinds))
	c := benchCase{
		name:    suite + r.name,
		about:   r.settings + " " + largeMethod + " " + dedupeMethod,
		metrics: dedupeMetrics,
		setUp: func(ctx context.Context, e *env) (err error) {
			err = r.setUp(ctx, e)
			for i := 0; err == nil && i < len(kinds); i++ {
				large[i], err = newLargeDB(ctx, e, r.dialect, kinds[i])
			}
			return err
		},
	}
	for _, sh := range shapes {
		enter := func(table, settings string, db **ledgerDB, ids idKind) string {
			name := sh.name + "-" + table
			c.contenders = append(c.contenders, contender{name, sh.settings + " " + settings, func(ctx context.Context, e *env) (sample, error) {
				return r.measureUnseen(ctx, e, *db, sh, ids)
			}})
			return name
		}
		empty := enter("empty", fmt.Sprintf("UUIDv%d ids, an empty table.", kinds[0].version), &r.empty, kinds[0])
		for i, ids := range kinds {
			full := enter(fmt.Sprint("large-v", ids.version), fmt.Sprintf("UUIDv%d ids, among 5 million others.", ids.version), &large[i], ids)
			c.targets = append(c.targets, target{
				figure: metric{full + " ÷ " + empty, 2},
				value:  func(r results) float64 { return r.ratio(full, empty, messageRate) },
				bound:  0.75,
			})
		}
	}
	return c
}

// measureUnseen uses new ids. Deleted ones would find their pages cached and already split.
func (r *dedupeRig) measureUnseen(ctx context.Context, e *env, db *ledgerDB, sh shape, ids idKind) (sample, error) {
	b := paymentBacklog("unseen-"+rand.Text(), ids, &sarama.RecordHeader{Key: []byte(consumer.HeaderOriginTopic), Value: []byte(originTopic)},
		&sarama.RecordHeader{Key: []byte(consumer.HeaderFailedAt), Value: []byte("2027-01-01T00:00:00Z")})
	if err := b.fill(ctx, e, scaled(e, sh.messages)); err != nil {
		return nil, err
	}
	result, err := db.measure(ctx, e, b, r.connections, sh.apply)
	if err != nil {
		return nil, err
	}
	var id []byte
	if err := db.admin.GetContext(ctx, &id, "SELECT event_id FROM ledger LIMIT 1"); err != nil {
		return nil, err
	}
	if err := db.admin.GetContext(ctx, new(int), db.admin.Rebind("SELECT 1 FROM lastcall_events WHERE id = ?"), append(idScope(), id...)); err != nil {
		return nil, fmt.Errorf("looking for event %s in the scope that was filled: %w", id, err)
	}
	return result, nil
}

// idScope follows docs/formats.md.
func idScope() []byte {
	sum := sha256.Sum256(append(binary.AppendUvarint(nil, uint64(len(consumerName))), consumerName+originTopic...))
	return sum[:8]
}

// newLargeDB holds the ids of the last 13 days, so that none expires during the run.
func newLargeDB(ctx context.Context, e *env, d dialect, ids idKind) (*ledgerDB, error) {
	const span, rowsPerStatement = 13 * 24 * time.Hour, 250_000
	db, err := newLedgerDB(ctx, e, d)
	if err != nil {
		return nil, err
	}
	db.keepIDs = true
	rows, now := int64(scaled(e, largeTableRows)), time.Now()
	first, step := now.Add(-span).UnixMilli(), span.Milliseconds()/rows
	if ids.version == randomIDs.version {
		first, step = 0, (1<<48)/rows
	}
	for n := int64(0); n < rows; n += rowsPerStatement {
		fill := fmt.Sprintf(d.fillIDs, n, min(n+rowsPerStatement, rows)-1, idScope(), ids.version,
			first, step, now.Add(24*time.Hour).UnixMicro(), span.Microseconds()/rows)
		if err := execAll(ctx, db.admin, fill); err != nil {
			return nil, fmt.Errorf("filling the id table: %w", err)
		}
	}
	var last []byte
	if err := db.admin.GetContext(ctx, &last, "SELECT id FROM lastcall_events ORDER BY id DESC LIMIT 1"); err != nil {
		return nil, err
	}
	if id, err := uuid.ParseBytes(bytes.TrimPrefix(last, idScope())); err != nil || int(id.Version()) != ids.version {
		return nil, fmt.Errorf("the filled id %q is not the scope and a UUIDv%d", last, ids.version)
	}
	return db, execAll(ctx, db.admin, d.settle...)
}
