package stores_test

import (
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/idempotency"
	"github.com/lastcall/lastcall/integration/internal/sqltest"
)

// defaultPool has database/sql's settings: no limit, and two idle connections.
func defaultPool(t *testing.T, d sqltest.Database) *sqlx.DB {
	db := d.Connect(t)
	db.SetMaxIdleConns(2)
	return db
}

func TestManyHandlersOnAnUnlimitedPoolKeepFewConnections(t *testing.T) {
	for _, driver := range sqltest.Drivers {
		t.Run(driver, func(t *testing.T) {
			inEachShapeOn(t, sqltest.New(t, driver), func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
				d, l := through(t, d)
				n := map[string]int{"single": 500, "grouped": 500, "batch": 1000}[shape]
				newPod(openStore(t, defaultPool(t, d), idempotency.Config{}), shape, effect).deliver(t, events(0, n))
				// Beside the handlers' 16, there is the sweep's, and those that are closing.
				t.Logf("%d connections at once, %d in all", l.peak.Load(), l.dialled.Load())
				if l.peak.Load() > 24 || l.dialled.Load() > 48 {
					t.Error("too many connections")
				}
				expectOneEffectEach(t, admin, n)
			})
		})
	}
}

func TestHandlersWaitForASmallPool(t *testing.T) {
	inEachShape(t, func(t *testing.T, d sqltest.Database, admin *sqlx.DB, shape string) {
		for _, size := range []int{1, 2} {
			db := d.Connect(t)
			db.SetMaxOpenConns(size)
			newPod(openStore(t, db, idempotency.Config{}), shape, effect).deliver(t, events(0, 30*size))
			expectOneEffectEach(t, admin, 30*size)
		}
	})
}
