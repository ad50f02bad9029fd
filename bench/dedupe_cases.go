package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"strconv"

	"github.com/lastcall/lastcall/integration/servers"
)

const dedupeMethod = "Distinct JSON events wait in 8 partitions of one Kafka broker, under 10,000 keys. " +
	"The effect of each is one ledger row. The server has its defaults, so commits are durable. " +
	"Every contender's pool, all of it open and allowed to idle, has the size at which the hand-written transaction " +
	"is fastest: the best median of three trials with 8, 16, 32 and 64 workers. lastcall leaves one connection spare. " +
	throughputMethod + " The ledger must then have exactly one row for each message counted."

var dedupeMetrics = []metric{messageRate, poolSize, measuredFor}

// dedupeRig is what the cases on one server share.
type dedupeRig struct {
	dialect
	empty       *ledgerDB
	backlog     *backlog
	connections int
}

func dedupeCases() []benchCase {
	postgres, mariaDB := &dedupeRig{dialect: postgresDialect}, &dedupeRig{dialect: mariaDBDialect}
	return []benchCase{
		postgres.shapesCase(), mariaDB.shapesCase(), postgres.largeCase(), mariaDB.largeCase(),
		cachedCase(postgresDialect, servers.StartPostgres), cachedCase(mariaDBDialect, servers.StartMariaDB),
	}
}

func (r *dedupeRig) shapesCase() benchCase {
	const baseline = "hand-written"
	c := benchCase{
		name:  "dedupe/" + r.name,
		about: r.settings + " Ids are UUIDv7, and the tables start empty. " + dedupeMethod,
		setUp: r.setUp, metrics: dedupeMetrics,
	}
	enter := func(name, settings string, apply applyFunc) {
		c.contenders = append(c.contenders, contender{name, settings, func(ctx context.Context, e *env) (sample, error) {
			return r.empty.measure(ctx, e, r.backlog, r.connections, apply)
		}})
	}
	for _, sh := range shapes {
		enter(sh.name, sh.settings, sh.apply)
		c.targets = append(c.targets, target{
			figure: metric{sh.name + " ÷ " + baseline, 2},
			value:  func(r results) float64 { return r.ratio(sh.name, baseline, messageRate) },
			bound:  sh.speedUp,
		})
	}
	enter(baseline, "a transaction for each message, which inserts the id into a table with a primary key and an index "+
		"for expiry, and then the ledger row. A bare sarama loop feeds one worker for each connection, by key. "+peerSettings, applyByHand)
	enter("ceiling", "no ids at all: only the handler's insert for each message, up to 128 to a commit. "+
		"No store can make the grouped shape faster than this.", applyWithoutIDs)
	return c
}

// setUp does nothing the second time.
func (r *dedupeRig) setUp(ctx context.Context, e *env) (err error) {
	if r.connections > 0 {
		return nil
	}
	if r.empty, err = newLedgerDB(ctx, e, r.dialect); err != nil {
		return err
	}
	r.backlog = paymentBacklog("payments-"+r.name, orderedIDs)
	if err := r.backlog.fill(ctx, e, scaled(e, mostMessages)); err != nil {
		return err
	}
	return r.calibrate(ctx, e)
}

// calibrate sets r.connections to the hand-written contender's best worker count.
func (r *dedupeRig) calibrate(ctx context.Context, e *env) error {
	counts, trials := []int{8, 16, 32, 64}, results{}
	for range min(3, int(math.Ceil(3*e.scale))) {
		for _, workers := range counts {
			s, err := r.empty.measure(ctx, e, r.backlog, workers, applyByHand)
			if err != nil {
				return fmt.Errorf("calibrating with %d workers: %w", workers, err)
			}
			trials[strconv.Itoa(workers)] = append(trials[strconv.Itoa(workers)], s)
		}
	}
	best := 0.0
	for _, workers := range counts {
		rate := trials.median(strconv.Itoa(workers), messageRate)
		log.Printf("%s, hand-written with %d workers: %s %s", r.name, workers, messageRate.format(rate), messageRate.name)
		if rate > best {
			best, r.connections = rate, workers
		}
	}
	return nil
}
