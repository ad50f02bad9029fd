package stores_test

import (
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/idempotency"
)

// defaultPool has database/sql's settings: no limit, and two idle connections.
func (d database) defaultPool(t *testing.T) *sqlx.DB {
	db := d.connect(t)
	db.SetMaxIdleConns(2)
	return db
}

func TestManyHandlersOnAnUnlimitedPoolKeepFewConnections(t *testing.T) {
	for _, driver := range drivers {
		t.Run(driver, func(t *testing.T) {
			newDatabase(t, driver).inEachShape(t, func(t *testing.T, d database, admin *sqlx.DB, shape string) {
				d, l := d.through(t)
				n := map[string]int{"single": 500, "grouped": 500, "batch": 1000}[shape]
				newPod(openStore(t, d.defaultPool(t), idempotency.Config{}), shape, effect).deliver(t, events(0, n))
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
	inEachShape(t, func(t *testing.T, d database, admin *sqlx.DB, shape string) {
		for _, size := range []int{1, 2} {
			db := d.connect(t)
			db.SetMaxOpenConns(size)
			newPod(openStore(t, db, idempotency.Config{}), shape, effect).deliver(t, events(0, 30*size))
			expectOneEffectEach(t, admin, 30*size)
		}
	})
}
