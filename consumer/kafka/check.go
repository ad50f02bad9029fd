package kafka

import (
	"context"
	"fmt"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/lifecycle"
)

// Check returns a required check that a broker answers, and accepts the credentials.
func (b Broker) Check() lifecycle.Check {
	return lifecycle.Check{Name: "kafka", Stage: lifecycle.StageBroker, Run: func(ctx context.Context) error {
		if drill.Current() != nil {
			return nil // the drill has reached its own broker, and this one is not used
		}
		c, err := b.connect(ctx, "")
		if err == nil {
			c.link.close()
		}
		return err
	}}
}

// connect returns the cluster once a broker has answered. Close its link.
func (b Broker) connect(ctx context.Context, group string) (*cluster, error) {
	config, err := b.config()
	if err != nil {
		return nil, err
	}
	c := newCluster(config, b.Addrs, group)
	if _, err := c.describe(ctx, nil); err != nil {
		c.link.close()
		return nil, fmt.Errorf("kafka: cannot connect: %w", err)
	}
	return c, nil
}
