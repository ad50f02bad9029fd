package outbox

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lock"
)

const (
	// roundTime ends a round, so that a key with many rows holds up neither deletes nor other keys.
	roundTime     = 100 * time.Millisecond
	idlePoll      = 50 * time.Millisecond
	maxBatchRows  = 1000
	maxBatchBytes = 16 << 20
	// maxHeldLanes is how many keys may wait for a retry before the relay takes it for an outage, and waits too.
	maxHeldLanes = 1000
)

type row struct {
	id, lane int64
	message  consumer.Message
	err      error // why it cannot be published
}

// term is one replica's time as the relay. It keeps no cursor: ids are taken
// before their transactions commit, so a lower one can appear after a higher.
type term struct {
	*Outbox
	limit int
	held  map[int64]hold // lanes whose first message has failed
	// deep has the lanes that the last round did not finish. They may fill every read, so now and then one leaves them out.
	deep         []int64
	passedDeepAt time.Time
}

type hold struct {
	failures int
	until    time.Time
}

// relay publishes until leading ends. What is under way then is finished, within the lease and the stop's budget.
func (o *Outbox) relay(leading context.Context, lease *lock.Lease) error {
	ctx, release := wait.Either(o.sending, lease.Context())
	defer release()
	t := &term{Outbox: o, limit: maxBatchRows, held: map[int64]hold{}}
	for failures := 0; leading.Err() == nil; {
		rows, err := t.read(ctx)
		if err == nil {
			err = t.delete(ctx, t.publish(ctx, rows, func() bool { return leading.Err() == nil && lease.Err() == nil }))
		}
		if err == nil {
			failures = 0
		} else if failures++; failures%30 == 1 && ctx.Err() == nil {
			o.config.Logger.Warn("cannot relay the outbox; retrying", "error", err)
		}
		if err != nil || len(rows) == 0 {
			wait.Sleep(leading, wait.Backoff(idlePoll, time.Second, failures))
		}
	}
	return nil
}

// read returns the oldest rows of the lanes that are not held.
func (t *term) read(ctx context.Context) (batch []row, err error) {
	var held []int64
	for lane, h := range t.held {
		if wait := time.Until(h.until); wait > 0 {
			held = append(held, lane)
		} else if wait < -time.Hour { // an operator has deleted its row
			delete(t.held, lane)
		}
	}
	if len(held) >= maxHeldLanes {
		return nil, nil
	}
	if len(t.deep) > 0 && time.Since(t.passedDeepAt) > 5*roundTime {
		held, t.passedDeepAt = append(held, t.deep...), time.Now()
	}
	t.deep = nil
	query := "SELECT id, lane, message FROM lastcall_outbox WHERE service = ?"
	if len(held) > 0 {
		query += " AND lane NOT IN (" + numbers(held, ",") + ")"
	}
	rows, err := t.db.QueryContext(ctx, t.db.Dialect.SQL(query+" ORDER BY id LIMIT "+strconv.Itoa(t.limit)), t.config.Service)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	t.limit = min(2*t.limit, maxBatchRows)
	for bytes := 0; rows.Next(); {
		var r row
		var text []byte
		if err := rows.Scan(&r.id, &r.lane, &text); err != nil {
			return nil, err
		}
		r.message, r.err = decode(text)
		batch = append(batch, r)
		if bytes += len(text); bytes >= maxBatchBytes {
			t.limit = len(batch)
			break
		}
	}
	return batch, rows.Err()
}

// publish returns the ids that the broker has confirmed. It sends in waves of
// one message for each lane, since a message could otherwise overtake an earlier
// one of its key that fails.
func (t *term) publish(ctx context.Context, rows []row, goOn func() bool) (confirmed []int64) {
	var waves [][]row
	depth := map[int64]int{}
	for _, r := range rows {
		if depth[r.lane] == len(waves) {
			waves = append(waves, nil)
		}
		waves[depth[r.lane]] = append(waves[depth[r.lane]], r)
		depth[r.lane]++
	}
	failed := map[int64]row{}
	began := time.Now()
	for _, wave := range waves {
		if !goOn() || time.Since(began) > roundTime {
			for _, r := range wave {
				t.deep = append(t.deep, r.lane)
			}
			break
		}
		wave = slices.DeleteFunc(wave, func(r row) bool { return failed[r.lane].err != nil })
		t.send(ctx, wave)
		for _, r := range wave {
			if r.err != nil {
				failed[r.lane] = r
				continue
			}
			confirmed = append(confirmed, r.id)
			delete(t.held, r.lane)
		}
	}
	for lane := range failed {
		failures := t.held[lane].failures + 1
		t.held[lane] = hold{failures, time.Now().Add(wait.Backoff(200*time.Millisecond, 30*time.Second, failures))}
	}
	if len(failed) > 0 && ctx.Err() == nil {
		r := failed[slices.Min(slices.Collect(maps.Keys(failed)))]
		t.config.Logger.Error("cannot publish from the outbox; later messages of these keys wait", "keys", len(failed), "row", r.id, "topic", r.message.Topic, "error", r.err)
	}
	return confirmed
}

// send sets the error of each row that was not confirmed. A publisher gives one
// verdict for all, so a row that has failed before goes alone, as does each of
// a call that fails. The others are then not repeated at each retry.
func (t *term) send(ctx context.Context, wave []row) {
	defer time.AfterFunc(5*time.Second, func() {
		t.config.Logger.Warn("the broker has not answered the outbox for 5s", "messages", len(wave))
	}).Stop()
	var together []consumer.Message
	for _, r := range wave {
		if _, held := t.held[r.lane]; r.err == nil && !held {
			together = append(together, r.message)
		}
	}
	var err error
	if len(together) > 0 {
		err = t.publisher.Publish(ctx, together...)
	}
	var alone sync.WaitGroup
	for i, r := range wave {
		switch _, held := t.held[r.lane]; {
		case r.err != nil:
		case !held && len(together) == 1:
			wave[i].err = err
		case held || err != nil:
			alone.Go(func() { wave[i].err = t.publisher.Publish(ctx, r.message) })
		}
	}
	alone.Wait()
}

func (t *term) delete(ctx context.Context, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	// Without the range, PostgreSQL reads the whole backlog each time, until it has analysed the table again.
	statement := "DELETE FROM lastcall_outbox WHERE service = ? AND id BETWEEN " + numbers([]int64{slices.Min(ids), slices.Max(ids)}, " AND ") +
		" AND id IN (" + numbers(ids, ",") + ")"
	if t.db.Dialect == sqldb.MySQL {
		// For a list, it may scan the table, and then waits for every open transaction that has enqueued. This looks up each row.
		statement = "DELETE o FROM (SELECT NULL AS id UNION ALL SELECT " + numbers(ids, " UNION ALL SELECT ") +
			") sent STRAIGHT_JOIN lastcall_outbox o FORCE INDEX (PRIMARY) ON o.service = ? AND o.id = sent.id"
	}
	_, err := t.db.ChangeWithoutGapLocks(ctx, t.db.Dialect.SQL(statement), t.config.Service)
	return err
}

func numbers(all []int64, separator string) string {
	texts := make([]string, len(all))
	for i, n := range all {
		texts[i] = strconv.FormatInt(n, 10)
	}
	return strings.Join(texts, separator)
}
