package consumer

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"
)

// gates are what can keep a pool's messages from starting. They are guarded by its lock.
type gates struct {
	paused  bool
	breaker breaker
	// reservedFor is the only claim that may start one, while it looks for the cause of crashes.
	reservedFor *Claim
	limiter     *rate.Limiter // or nil
	awaitsToken bool
}

// next returns the message to run now, if there is one and the gates let it through. During a drain only the rate applies.
func (c *Claim) next() (j *job) {
	p := c.pool
	switch {
	case !c.assignment.Held(p.now) || p.limiter != nil && !p.hasToken():
	case c.state != active:
		j = c.admit()
	case p.paused || c.escort.starts == 0 || p.reservedFor != nil && p.reservedFor != c:
	case c.escort.starts != unlimited:
		if j = c.admit(); j != nil {
			c.escort.starts--
		}
	case p.breaker.open():
		j = c.probe()
	default:
		j = c.admit()
	}
	if j != nil && p.limiter != nil {
		p.limiter.Allow()
	}
	return j
}

// newLimiter allows a burst of 20 ms' worth, so that timers need not be exact.
func newLimiter(perSecond float64) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), 1+int(perSecond/50))
}

// hasToken reports whether the rate allows a start now. If not, it sees to it that the claims are asked again.
func (p *pool) hasToken() bool {
	missing := 1 - p.limiter.Tokens()
	if missing > 0 && !p.awaitsToken {
		p.awaitsToken = true
		time.AfterFunc(time.Duration(min(missing/p.Rate, 1)*float64(time.Second))+time.Microsecond, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.awaitsToken = false
			p.reconsider()
		})
	}
	return missing <= 0
}

// Pause starts no more of a topic's messages in this process, until Resume.
// Running ones finish. It holds across rebalances, but not across a restart.
func (c *Consumer) Pause(topic string) error { return c.setPaused(topic, true) }

// Resume undoes [Consumer.Pause].
func (c *Consumer) Resume(topic string) error { return c.setPaused(topic, false) }

func (c *Consumer) setPaused(topic string, paused bool) error {
	p := c.pools[topic]
	if p == nil {
		return fmt.Errorf("consumer: topic %q is not one of group %q", topic, c.config.Group)
	}
	c.logger.Info(map[bool]string{true: "topic paused", false: "topic resumed"}[paused], "topic", topic)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = paused
	p.reconsider()
	return nil
}

// reconsider follows a change that may let more messages start.
func (p *pool) reconsider() {
	for c := range p.owned {
		c.schedule()
	}
	p.wakeWorker()
}
