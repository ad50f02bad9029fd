package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
)

// Schema is the tables of one package.
type Schema struct {
	// Files has the migrations, as schema/<dialect>/<number>_<name>.sql.
	Files fs.FS
	// VersionTable records which of them have been applied.
	VersionTable string
	// Probe is a query that succeeds only on the current schema or a later one.
	Probe string
}

// Open applies the migrations unless the tables are already current, so a user
// without DDL rights can run on tables that a DBA has made. Any number of
// processes may call it at once.
func (s Schema) Open(ctx context.Context, handle *sqlx.DB) (DB, error) {
	db, err := New(handle)
	if err != nil {
		return DB{}, err
	}
	if err := db.Retry(ctx, func() error { return db.PingContext(ctx) }); err != nil {
		return DB{}, fmt.Errorf("cannot reach the database: %w", err)
	}
	err = db.Retry(ctx, func() error {
		if _, err := db.ExecContext(ctx, s.Probe); err == nil {
			return nil
		}
		if err := s.migrate(ctx, db); err != nil {
			return err
		}
		_, err := db.ExecContext(ctx, s.Probe)
		return err
	})
	if err != nil {
		return DB{}, fmt.Errorf("cannot use or create its tables; grant access, or apply the package's Schema: %w", err)
	}
	return db, nil
}

func (s Schema) migrate(ctx context.Context, db DB) error {
	files, err := fs.Sub(s.Files, "schema/"+string(db.Dialect))
	if err != nil {
		return err
	}
	dialect := map[Dialect]goose.Dialect{Postgres: goose.DialectPostgres, MySQL: goose.DialectMySQL, SQLite: goose.DialectSQLite3}[db.Dialect]
	provider, err := goose.NewProvider(dialect, db.DB.DB, files,
		goose.WithTableName(s.VersionTable), goose.WithDisableGlobalRegistry(true), goose.WithSessionLocker(migrationLock(db.Dialect)))
	if err != nil {
		return err
	}
	// This makes the version table under the lock. Up would make it before taking the lock, in a race with other processes.
	if _, err := provider.GetDBVersion(ctx); err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// migrationLock makes processes migrate in turn. The server frees it if its holder dies.
type migrationLock Dialect

func (l migrationLock) SessionLock(ctx context.Context, conn *sql.Conn) error {
	return l.run(ctx, conn, "SELECT 1 FROM pg_advisory_lock(7809649017312996460)", "SELECT GET_LOCK('lastcall_migration', 3600)")
}

func (l migrationLock) SessionUnlock(ctx context.Context, conn *sql.Conn) error {
	return l.run(ctx, conn, "SELECT 1 FROM pg_advisory_unlock(7809649017312996460)", "SELECT RELEASE_LOCK('lastcall_migration')")
}

func (l migrationLock) run(ctx context.Context, conn *sql.Conn, postgres, mysql string) error {
	query, needed := map[Dialect]string{Postgres: postgres, MySQL: mysql}[Dialect(l)]
	if !needed {
		return nil
	}
	var done int
	if err := conn.QueryRowContext(ctx, query).Scan(&done); err != nil || done == 1 {
		return err
	}
	return errors.New("the migration lock was not granted")
}

// Text returns the statements that make the schema for a driver.
func (s Schema) Text(driver string) (string, error) {
	dialect, err := DialectOf(driver)
	if err != nil {
		return "", err
	}
	names, err := fs.Glob(s.Files, "schema/"+string(dialect)+"/*.sql")
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, name := range names {
		migration, err := fs.ReadFile(s.Files, name)
		if err != nil {
			return "", err
		}
		text.WriteString(strings.TrimLeft(strings.TrimPrefix(string(migration), "-- +goose Up"), "\r\n"))
	}
	return text.String(), nil
}
