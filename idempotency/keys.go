package idempotency

import (
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/internal/sqldb"
)

// keyTable has the statements on lastcall_events. Each takes one round trip,
// for any number of keys. PostgreSQL gets them as one parameter, so that it
// keeps one plan; the others get literals, which spares MySQL a prepare.
type keyTable struct {
	dialect sqldb.Dialect
	expiry  string
}

func newKeyTable(dialect sqldb.Dialect, retention time.Duration) keyTable {
	return keyTable{dialect, dialect.SQL(fmt.Sprintf("{now} + %d", retention.Microseconds()))}
}

// list returns the keys, each between before and after, separated by commas.
func list(keys []key, before, after string) string {
	var text strings.Builder
	text.Grow(len(keys) * (len(before) + len(keys[0]) + len(after) + 1))
	for i, k := range keys {
		if i > 0 {
			text.WriteByte(',')
		}
		text.WriteString(before)
		text.WriteString(string(k))
		text.WriteString(after)
	}
	return text.String()
}

// claim inserts the keys that are not there, waiting for any transaction that is
// inserting the same. It returns those that are new, and the writer that marks their rows.
func (t keyTable) claim(ctx context.Context, on sqlx.ExtContext, keys []key) (fresh []key, writer int64, err error) {
	slices.Sort(keys) // so that two of these statements cannot deadlock
	keys = slices.Compact(keys)
	writer = rand.Int64()
	const into = " INTO lastcall_events (id, writer, expires_at) "
	var inserted int64
	switch {
	case t.dialect != sqldb.Postgres:
		insert := map[bool]string{true: "INSERT IGNORE", false: "INSERT OR IGNORE"}[t.dialect == sqldb.MySQL]
		expiry := t.expiry
		if len(keys) > manyKeys {
			if err := sqlx.GetContext(ctx, on, &expiry, "SELECT "+t.expiry); err != nil {
				return nil, 0, err
			}
		}
		inserted, err = sqldb.Change(ctx, on, insert+into+rows(keys, writer, expiry))
	case len(keys) == 1:
		inserted, err = sqldb.Change(ctx, on, "INSERT"+into+"VALUES (decode($1, 'hex'), $2, "+t.expiry+") ON CONFLICT DO NOTHING", string(keys[0]), writer)
	default:
		inserted, err = sqldb.Change(ctx, on, "INSERT"+into+"SELECT decode(k, 'hex'), $2, (SELECT "+t.expiry+") FROM unnest(string_to_array($1, ',')) k ON CONFLICT DO NOTHING", list(keys, "", ""), writer)
	}
	switch {
	case err != nil || inserted == 0:
		return nil, writer, err
	case inserted == int64(len(keys)):
		return keys, writer, nil
	}
	fresh, err = t.find(ctx, on, keys, " AND writer = "+strconv.FormatInt(writer, 10))
	return fresh, writer, err
}

// manyKeys is where asking for the time costs less than parsing its expression in every row.
const manyKeys = 32

func rows(keys []key, writer int64, expiry string) string {
	return "VALUES " + list(keys, "(x'", "',"+strconv.FormatInt(writer, 10)+","+expiry+")")
}

func (t keyTable) whereIn(keys []key) (string, []any) {
	if t.dialect == sqldb.Postgres {
		return " WHERE id = ANY (ARRAY(SELECT decode(unnest(string_to_array($1, ',')), 'hex')))", []any{list(keys, "", "")}
	}
	return " WHERE id IN (" + list(keys, "x'", "'") + ")", nil
}

// find returns, in order, those of the keys whose rows exist and meet the further condition.
func (t keyTable) find(ctx context.Context, on sqlx.QueryerContext, keys []key, condition string) ([]key, error) {
	where, args := t.whereIn(keys)
	var ids [][]byte
	err := sqlx.SelectContext(ctx, on, &ids, "SELECT id FROM lastcall_events"+where+condition, args...)
	found := make([]key, len(ids))
	for i, id := range ids {
		found[i] = key(hex.EncodeToString(id))
	}
	slices.Sort(found)
	return found, err
}

// disown deletes the rows that writer inserted for the keys.
func (t keyTable) disown(ctx context.Context, on sqlx.ExecerContext, keys []key, writer int64) error {
	where, args := t.whereIn(keys)
	_, err := on.ExecContext(ctx, "DELETE FROM lastcall_events"+where+" AND writer = "+strconv.FormatInt(writer, 10), args...)
	return err
}

// takeTurn waits until no other transaction that has called it with this key is open.
func (t keyTable) takeTurn(ctx context.Context, tx *sqlx.Tx, k key) error {
	id := "x'" + string(k) + "'"
	if t.dialect == sqldb.Postgres {
		id = "decode('" + string(k) + "', 'hex')"
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO lastcall_events (id, writer, expires_at) VALUES ("+id+", 0, "+t.expiry+")"+t.dialect.Upsert("id", "writer = 0"))
	return err
}
