// Package sqldb has what the SQL stores share: dialects, migrations, and the
// meaning of error codes. It imports no driver.
package sqldb

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jmoiron/sqlx"
)

// Dialect is a family of databases. Its value names the directory of its migrations.
type Dialect string

// The supported dialects. MySQL includes MariaDB.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite"
)

// DialectOf returns the dialect of a database/sql driver name.
func DialectOf(driver string) (Dialect, error) {
	switch driver {
	case "pgx", "pgx/v5", "postgres":
		return Postgres, nil
	case "mysql":
		return MySQL, nil
	case "sqlite", "sqlite3":
		return SQLite, nil
	}
	return "", fmt.Errorf("the driver %q is not pgx, postgres, mysql, sqlite or sqlite3; for a wrapped driver, give one of those names to sqlx.NewDb", driver)
}

// DB is a database with its dialect.
type DB struct {
	*sqlx.DB
	Dialect Dialect
	changes chan struct{} // has an entry for each running [DB.Change]
}

// New wraps a pool.
func New(db *sqlx.DB) (DB, error) {
	if db == nil {
		return DB{}, errors.New("the database is nil")
	}
	dialect, err := DialectOf(db.DriverName())
	return DB{db, dialect, make(chan struct{}, maxChanges)}, err
}

var now = map[Dialect]string{
	Postgres: "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)",
	MySQL:    "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
	SQLite:   "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)",
}

// SQL puts a statement into the dialect. It is written with ? for parameters,
// {now} for the server's clock in Unix microseconds, whatever the session's time
// zone, {greatest} for the larger of two values, and {for share} for a read lock.
func (d Dialect) SQL(statement string) string {
	greatest, forShare, bind := "GREATEST", "FOR SHARE", sqlx.QUESTION
	switch d {
	case Postgres:
		bind = sqlx.DOLLAR
	case MySQL:
		forShare = "LOCK IN SHARE MODE"
	case SQLite: // has one writer at a time, and no row locks
		greatest, forShare = "max", ""
	}
	return sqlx.Rebind(bind, strings.NewReplacer("{now}", now[d], "{greatest}", greatest, "{for share}", forShare).Replace(statement))
}

// Upsert returns the clause that turns an INSERT into an update when key exists.
// The assignments name the existing row's columns as table.column.
func (d Dialect) Upsert(key, assignments string) string {
	if d == MySQL {
		return " ON DUPLICATE KEY UPDATE " + assignments
	}
	return " ON CONFLICT (" + key + ") DO UPDATE SET " + assignments
}

// Placeholders returns n copies of one, separated by commas.
func Placeholders(one string, n int) string { return strings.Repeat(one+",", n-1) + one }
