package stores_test

import (
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
	"github.com/lastcall/lastcall/internal/storetest"
)

func databases(driver, parameters string) storetest.Database {
	return func(t *testing.T) func() *sqlx.DB {
		d := sqltest.New(t, driver).With(parameters)
		return func() *sqlx.DB { return d.Connect(t) }
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, driver := range sqltest.Drivers {
		for name, suite := range map[string]func(*testing.T, storetest.Database){"idempotency": storetest.Idempotency, "outbox": storetest.Outbox} {
			t.Run(driver+"/"+name, func(t *testing.T) {
				t.Parallel()
				suite(t, databases(driver, ""))
			})
		}
	}
}

func TestIDsAreExactUnderEveryMariaDBSetting(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"", "STRICT_ALL_TABLES"} {
		for _, foundRows := range []string{"false", "true"} {
			parameters := "sql_mode='" + mode + "'&clientFoundRows=" + foundRows
			t.Run(parameters, func(t *testing.T) { storetest.ExactIDs(t, databases("mysql", parameters)) })
		}
	}
}
