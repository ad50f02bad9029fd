package effects

import (
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/servers"
)

func TestEachEventTakesEffectOnceThroughKillsAndADatabaseRestart(t *testing.T) {
	events, kills := 3000, 2
	if servers.FullSize() {
		events, kills = 50_000, 20
	}
	for name, server := range map[string]*servers.SQL{"PostgreSQL": postgres, "MariaDB": mariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The shapes take turns, since each restarts the server.
			shapes := []string{once, onceGrouped, onceBatch}
			if !servers.FullSize() { // the campaign has Once on PostgreSQL
				shapes = map[*servers.SQL][]string{postgres: {onceBatch}, mariaDB: {onceGrouped}}[server]
			}
			for _, shape := range shapes {
				t.Run(shape, func(t *testing.T) {
					r := newRig(t, server, shape)
					began := time.Now()
					// Each fault has its own share of the load, so none lands on idle workers.
					for i := range kills + 1 {
						from, to := events*i/(kills+1), events*(i+1)/(kills+1)
						if i == kills/2 {
							r.restartDatabaseDuring(from, to)
						} else {
							r.killDuring(from, to)
						}
					}
					r.finish()
					took := time.Since(began)
					t.Logf("%d events in %v, %.0f/s with the faults", events, took.Round(time.Millisecond), float64(events)/took.Seconds())
					r.logDeadlocks()

					r.checkBalances(events)
					r.checkOutgoing(events)
					r.checkAttempts()
					r.checkKillsCausedRedeliveries()
				})
			}
		})
	}
}
