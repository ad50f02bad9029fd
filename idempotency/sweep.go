package idempotency

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/internal/wait"
)

const rowsPerSweep = 1000

var deleteExpired = map[sqldb.Dialect]string{
	sqldb.Postgres: "DELETE FROM lastcall_events WHERE ctid = ANY (ARRAY(SELECT ctid FROM lastcall_events WHERE expires_at < (SELECT {now}) ORDER BY expires_at LIMIT %d FOR UPDATE SKIP LOCKED))",
	sqldb.MySQL:    "DELETE FROM lastcall_events WHERE expires_at < {now} ORDER BY expires_at LIMIT %d",
	sqldb.SQLite:   "DELETE FROM lastcall_events WHERE id IN (SELECT id FROM lastcall_events WHERE expires_at < {now} ORDER BY expires_at LIMIT %d)",
}

// sweep deletes expired ids, of every consumer, in short transactions. Each row
// has its own expiry, so replicas and services with other settings may all sweep.
func (s *Store) sweep(ctx context.Context) {
	defer close(s.swept)
	statement := s.db.Dialect.SQL(fmt.Sprintf(deleteExpired[s.db.Dialect], rowsPerSweep))
	interval := min(s.config.Retention, time.Minute)
	for pause := time.Duration(0); wait.Sleep(ctx, pause); {
		began := time.Now()
		rows, err := s.db.ChangeWithoutGapLocks(ctx, statement)
		if err != nil && ctx.Err() == nil {
			s.config.Logger.Warn("cannot sweep expired event ids", "error", err)
		}
		if pause = wait.Backoff(interval, interval, 0); rows == rowsPerSweep {
			pause = time.Since(began) // which leaves half the time to handlers
		}
	}
}
