package consumer

import (
	"math/rand/v2"
	"slices"
	"time"
)

// breaker tells an outage from poison. When many messages fail in a row it
// opens: failures spend no attempt, and each partition starts only one probe a
// second. Any success closes it. It is guarded by the pool's lock.
type breaker struct {
	// failed counts the messages that have failed since the last success, which began the present streak.
	failed, streak int
	// dryTicks counts the ticks since then.
	dryTicks int
	openedAt time.Time // zero while closed
	// gaveUp keeps it closed until the next success, after an outage that may be poison after all.
	gaveUp bool
	// logged is the state that the log last told of.
	logged bool
}

const failuresToOpen, ticksOfTrust = 16, 30

func (b *breaker) open() bool { return !b.openedAt.IsZero() }

// noteFailure counts each message once in a streak. For a while after a success, those that had
// failed or were waiting by then pass for poison, or a run of it would open the breaker again at once.
func (c *Claim) noteFailure(j *job) {
	b := &c.pool.breaker
	if j.countedIn == b.streak+1 || b.dryTicks < ticksOfTrust && (j.countedIn > 0 || j.attempts > 0 || j.message.Offset < c.vouchedEnd) {
		return
	}
	j.countedIn = b.streak + 1
	if b.failed++; b.failed >= failuresToOpen && !b.open() && !b.gaveUp && c.pool.MaxOutage != NoBreaker {
		b.openedAt = time.Now()
	}
}

func (p *pool) noteSuccess() {
	if p.breaker.dryTicks = 0; p.breaker.failed == 0 {
		return
	}
	wasOpen := p.breaker.open()
	p.breaker = breaker{logged: p.breaker.logged, streak: p.breaker.streak + 1}
	if wasOpen {
		for c := range p.owned {
			c.vouchedEnd = c.admittedEnd
		}
		p.reconsider()
	}
}

// probe admits all that it can, and picks one message. Half the time that is the
// newest that has not been tried, which lies beyond any run of poison that has ended.
// Where only an offset is stored it seldom looks ahead, since a success there makes gaps of all below.
func (c *Claim) probe() *job {
	if !c.probeDue {
		return nil
	}
	var all []*job
	for j := c.admit(); j != nil; j = c.admit() {
		all = append(all, j)
	}
	chosen := 0 // the one that has waited longest
	var untried []int
	for i, j := range all {
		if j.failures == 0 {
			untried = append(untried, i)
		}
	}
	if len(untried) > 0 && (!c.assignment.OffsetOnly || c.probes%5 == 4) {
		if chosen = untried[len(untried)-1]; c.probes%2 == 1 {
			chosen = untried[rand.N(len(untried))]
		}
	}
	if len(all) == 0 {
		return nil
	}
	j := all[chosen]
	for _, rest := range slices.Delete(all, chosen, chosen+1) {
		c.ready.push(rest)
	}
	c.probeDue, c.probes, j.alone = false, c.probes+1, true
	return j
}

// inspectBreaker runs at each tick. It allows the next probes, and logs changes.
func (c *Consumer) inspectBreaker(p *pool) {
	p.mu.Lock()
	b := &p.breaker
	if b.dryTicks++; b.open() && p.paused {
		b.openedAt = b.openedAt.Add(commitInterval) // nothing is learnt meanwhile
	}
	if b.open() && time.Since(b.openedAt) >= p.MaxOutage {
		b.openedAt, b.gaveUp = time.Time{}, true
	}
	for claim := range p.owned {
		claim.probeDue = b.open()
	}
	now := *b
	b.logged = b.open()
	p.reconsider()
	p.mu.Unlock()

	switch {
	case now.logged == now.open():
	case now.open():
		c.logger.Error("many messages fail; taking it for an outage, and probing until one succeeds", "topic", p.Name, "for_at_most", p.MaxOutage)
	case now.gaveUp:
		c.logger.Error("the outage has outlasted MaxOutage; failures spend attempts again", "topic", p.Name)
	default:
		c.logger.Info("the outage is over", "topic", p.Name)
	}
}
