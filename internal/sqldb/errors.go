package sqldb

import (
	"errors"
	"reflect"
	"slices"
)

// Conflict reports whether err is a deadlock, a serialization failure or a lock
// timeout: the transaction lost to another, and may succeed if it runs again.
func Conflict(err error) bool {
	c := codeOf(err)
	const sqliteBusy, sqliteLocked = 5, 6
	return slices.Contains([]string{"40001", "40P01", "55P03"}, c.state) ||
		slices.Contains([]uint64{1020, 1205, 1213}, c.mysql) ||
		c.sqlite == sqliteBusy || c.sqlite == sqliteLocked
}

// Unavailable reports whether the server said that it is shutting down, read-only, or out of connections or space.
func Unavailable(err error) bool {
	c := codeOf(err)
	const sqliteFull = 13
	return slices.Contains([]string{"25006", "53100", "53300", "57P01", "57P02", "57P03"}, c.state) ||
		slices.Contains([]uint64{1040, 1053, 1114, 1203, 1290, 1792, 1927}, c.mysql) ||
		c.sqlite == sqliteFull
}

// code is a server's error code. Texts are never read, since servers translate them.
type code struct {
	state  string // PostgreSQL's SQLSTATE
	mysql  uint64
	sqlite int64 // the primary result code
}

// codeOf finds a driver's error in err's tree. Two of the drivers expose their
// code only as a field, which reflection reads without importing them.
func codeOf(err error) code {
	if e, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok {
		return code{state: e.SQLState()}
	}
	if err == nil {
		return code{}
	}
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		switch v.Type().PkgPath() + "." + v.Type().Name() {
		case "github.com/go-sql-driver/mysql.MySQLError":
			return code{mysql: v.FieldByName("Number").Uint()}
		case "github.com/mattn/go-sqlite3.Error":
			return code{sqlite: v.FieldByName("Code").Int()}
		case "modernc.org/sqlite.Error":
			return code{sqlite: v.FieldByName("code").Int() & 0xff}
		}
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			if c := codeOf(inner); c != (code{}) {
				return c
			}
		}
	}
	return codeOf(errors.Unwrap(err))
}
