package demo

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/lastcall/lastcall/internal/wait"
	"github.com/lastcall/lastcall/lock/sqllock"
	"github.com/lastcall/lastcall/scheduler"
)

const jobName = "tick"

// newScheduler returns a worker's share in a job that writes down each second. Nothing in its table prevents a double.
// A drill lets it run because its service has the drill's name.
func newScheduler(ctx context.Context, db *sqlx.DB, rigName string, logger *slog.Logger) (*scheduler.Scheduler, error) {
	store, err := sqllock.Open(ctx, db)
	if err != nil {
		return nil, err
	}
	return scheduler.New(store, scheduler.Config{Service: rigName, TTL: 3 * time.Second, Logger: logger, Jobs: []scheduler.Job{{
		Name: jobName, Schedule: "@every 1s", Missed: scheduler.RunAll,
		Run: scheduler.InTx(store, func(ctx context.Context, tx *sqlx.Tx, run scheduler.Run) error {
			if !wait.Sleep(ctx, 200*time.Millisecond) {
				return context.Cause(ctx)
			}
			_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO %s_ticks VALUES (%d)", tablePrefix(rigName), run.Instant.Unix()))
			return err
		}),
	}}})
}

// Ticks compares the job's table with the seconds that passed.
type Ticks struct {
	// Doubled counts the rows after a second's first.
	Doubled int
	// Missed counts the seconds that have no row.
	Missed int
}

func (t Ticks) String() string {
	return fmt.Sprintf("ticks-doubled %d  ticks-missed %d", t.Doubled, t.Missed)
}

// countTicks expects a row for each second from first to last.
func countTicks(rows []int, first, last int) Ticks {
	doubled, missed := compare(rows, first, last)
	return Ticks{doubled, missed}
}

// awaitTicks gives the job time to reach the present second, and returns that.
func (r *Rig) awaitTicks(ctx context.Context) (last int, err error) {
	if last, err = r.database.second(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	return last, r.await(ctx, "the job to catch up", func() bool {
		rows, err := r.database.numbers(ctx, "ticks")
		return err == nil && countTicks(rows, last, last).Missed == 0 || time.Since(began) > silence
	})
}
