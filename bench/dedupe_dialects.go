package main

import (
	"context"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/integration/servers"
)

// dialect is what the dedupe suites do differently on each server.
type dialect struct {
	name     string
	start    func(context.Context, *env) (*servers.SQL, error)
	options  string // appended to the DSN, for every contender
	settings string
	// tables creates the hand-written id table, and the ledger. That has no
	// unique event id, so that a double would show.
	tables      []string
	insertID    string
	insertEntry string
	// insertEntries returns one statement for all the payments.
	insertEntries func([]payment) (statement string, args []any)
	// fillIDs inserts rows [1] to [2] of lastcall_events, in the scope [3] (hex). Row n is a
	// UUID of version [4] whose first 48 bits are [5] + n×[6], and it expires at [7] + n×[8].
	fillIDs string
	// settle updates the statistics and writes out what a fill has left in memory.
	settle []string
	// enlarge gives the server 2 GiB of cache and of log.
	enlarge func(context.Context, *servers.SQL) error
}

var postgresDialect = dialect{
	name: "postgres", start: postgresServer,
	settings: "PostgreSQL through pgx, which caches prepared statements.",
	tables: []string{
		`CREATE TABLE seen_events (id text COLLATE "C" PRIMARY KEY, seen_at timestamptz NOT NULL DEFAULT now())`,
		"CREATE INDEX ON seen_events (seen_at)",
		"CREATE TABLE ledger (id bigserial PRIMARY KEY, event_id text NOT NULL, account int NOT NULL, amount int NOT NULL)",
	},
	insertID:    "INSERT INTO seen_events (id) VALUES ($1) ON CONFLICT DO NOTHING",
	insertEntry: "INSERT INTO ledger (event_id, account, amount) VALUES ($1, $2, $3)",
	// Arrays keep it one prepared statement, whatever the batch's size.
	insertEntries: func(payments []payment) (string, []any) {
		n := len(payments)
		ids, accounts, amounts := make([]string, n), make([]int32, n), make([]int32, n)
		for i, p := range payments {
			ids[i], accounts[i], amounts[i] = p.EventID, p.Account, p.Amount
		}
		return "INSERT INTO ledger (event_id, account, amount) SELECT * FROM unnest($1::text[], $2::int[], $3::int[])", []any{ids, accounts, amounts}
	},
	fillIDs: `INSERT INTO lastcall_events (id, writer, expires_at)
		SELECT decode('%[3]x', 'hex') || convert_to((head || '%[4]d' || substr(noise, 1, 3) || '8' || substr(noise, 4, 15))::uuid::text, 'UTF8'), n, %[7]d + n * %[8]d
		FROM (SELECT n, lpad(to_hex(%[5]d + n * %[6]d), 12, '0') head, md5(n::text) noise FROM generate_series(%[1]d::bigint, %[2]d) n OFFSET 0) ids`,
	settle: []string{"VACUUM ANALYZE lastcall_events", "CHECKPOINT"},
	enlarge: func(ctx context.Context, s *servers.SQL) error {
		if err := administer(ctx, s, "ALTER SYSTEM SET shared_buffers = '2GB'", "ALTER SYSTEM SET max_wal_size = '2GB'"); err != nil {
			return err
		}
		return s.Restart(ctx)
	},
}

var mariaDBDialect = dialect{
	name: "mariadb", start: mariaDBServer, options: "?interpolateParams=true",
	settings: "MariaDB with interpolateParams, so that a statement is one round trip.",
	tables: []string{
		"CREATE TABLE seen_events (id varbinary(64) PRIMARY KEY, seen_at datetime(6) NOT NULL DEFAULT now(6), INDEX (seen_at))",
		"CREATE TABLE ledger (id bigint AUTO_INCREMENT PRIMARY KEY, event_id varbinary(64) NOT NULL, account int NOT NULL, amount int NOT NULL)",
	},
	insertID:    "INSERT IGNORE INTO seen_events (id) VALUES (?)",
	insertEntry: "INSERT INTO ledger (event_id, account, amount) VALUES (?, ?, ?)",
	insertEntries: func(payments []payment) (string, []any) {
		args := make([]any, 0, 3*len(payments))
		for _, p := range payments {
			args = append(args, p.EventID, p.Account, p.Amount)
		}
		return "INSERT INTO ledger (event_id, account, amount) VALUES (?,?,?)" + strings.Repeat(",(?,?,?)", len(payments)-1), args
	},
	fillIDs: `INSERT INTO lastcall_events (id, writer, expires_at)
		SELECT concat(x'%[3]x', insert(head, 9, 0, '-'), insert(insert(left(md5(n), 18), 7, 0, '-'), 4, 0, '-8')), n, %[7]d + n * %[8]d
		FROM (SELECT seq n, concat(lower(lpad(hex(%[5]d + seq * %[6]d), 12, '0')), '-%[4]d') head FROM seq_%[1]d_to_%[2]d) ids`,
	settle: []string{"ANALYZE TABLE lastcall_events", "FLUSH TABLES lastcall_events FOR EXPORT", "UNLOCK TABLES"},
	enlarge: func(ctx context.Context, s *servers.SQL) error {
		return administer(ctx, s, "SET GLOBAL innodb_buffer_pool_size = 2147483648", "SET GLOBAL innodb_log_file_size = 2147483648")
	},
}

func administer(ctx context.Context, s *servers.SQL, statements ...string) error {
	db, err := sqlx.Open(s.Driver, s.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	return execAll(ctx, db, statements...)
}

// execAll runs the statements in turn, on one connection.
func execAll(ctx context.Context, db *sqlx.DB, statements ...string) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
