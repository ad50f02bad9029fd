package demo

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/lastcall/lastcall/internal/sqldb"
	"github.com/lastcall/lastcall/lock/sqllock"
)

// Embedded is the [Config.DB] of a throw-away SQLite file.
const Embedded = "embedded"

// dsnVariable carries the DSN to the workers, since their arguments are visible to other users.
const dsnVariable = "LASTCALL_DEMO_DSN"

// database has a rig's throw-away tables, whose names begin with prefix.
type database struct {
	sqldb.DB
	dsn, rigName, prefix string
}

func tablePrefix(rigName string) string { return strings.ReplaceAll(rigName, "-", "_") }

func connect(dsn string) (*sqlx.DB, error) {
	switch _, notMySQL := mysql.ParseDSN(dsn); {
	case strings.HasPrefix(dsn, "postgres://"), strings.HasPrefix(dsn, "postgresql://"):
		return sqlx.Open("pgx", dsn)
	case strings.HasPrefix(dsn, "file:"):
		return sqlx.Open("sqlite", dsn)
	case notMySQL == nil && strings.Contains(dsn, "("):
		return sqlx.Open("mysql", dsn)
	}
	return nil, errors.New("the DSN must be postgres://USER:PASSWORD@HOST:PORT/DB, USER:PASSWORD@tcp(HOST:PORT)/DB for MySQL, or file:PATH for SQLite")
}

// openDatabase keeps an embedded one in dir.
func openDatabase(ctx context.Context, dsn, rigName, dir string) (_ *database, err error) {
	d := &database{dsn: dsn, rigName: rigName, prefix: tablePrefix(rigName)}
	defer func() {
		if err != nil {
			_ = d.close() // it would only repeat the cause
			err = fmt.Errorf("database: %w", err)
		}
	}()
	if dsn == Embedded {
		d.dsn = "file:" + filepath.Join(dir, "db") + "?_pragma=journal_mode(wal)&_pragma=synchronous(normal)&_pragma=busy_timeout(5000)"
	}
	pool, err := connect(d.dsn)
	if err != nil {
		return nil, err
	}
	if d.DB, err = sqldb.New(pool); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if _, err := sqllock.Open(ctx, d.DB.DB); err != nil {
		return nil, err
	}
	for _, table := range []string{"ticks", "effects"} {
		if _, err := d.Change(ctx, "CREATE TABLE "+d.prefix+"_"+table+" (n bigint NOT NULL)"); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// numbers returns the values in one of the rig's tables.
func (d *database) numbers(ctx context.Context, table string) (all []int, err error) {
	err = d.Retry(ctx, func() error { return d.SelectContext(ctx, &all, "SELECT n FROM "+d.prefix+"_"+table) })
	return all, err
}

// second returns the server's time, which is the one that the scheduler follows.
func (d *database) second(ctx context.Context) (int, error) {
	var micros int64
	err := d.Retry(ctx, func() error { return d.GetContext(ctx, &micros, d.Dialect.SQL("SELECT {now}")) })
	return int(micros / 1e6), err
}

// close removes what the rig made, but for the library's own tables. Call it after the workers have exited.
func (d *database) close() error {
	var errs []error
	if d.DB.DB != nil {
		ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
		defer cancel()
		for _, statement := range []string{
			"DROP TABLE IF EXISTS " + d.prefix + "_ticks",
			"DROP TABLE IF EXISTS " + d.prefix + "_effects",
			"DELETE FROM lastcall_leases WHERE name = 'job/" + d.rigName + "/" + jobName + "'",
			"DELETE FROM lastcall_fences WHERE name = 'job/" + d.rigName + "/" + jobName + "'",
		} {
			_, err := d.Change(ctx, statement)
			errs = append(errs, err)
		}
		errs = append(errs, d.Close())
	}
	return errors.Join(errs...)
}
