package consumer

import "fmt"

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
