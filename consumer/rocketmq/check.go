package rocketmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/lifecycle"
)

// Check returns a required check that a name server answers.
func (b Broker) Check() lifecycle.Check {
	return lifecycle.Check{Name: "rocketmq", Stage: lifecycle.StageBroker, Run: func(ctx context.Context) error {
		if drill.Current() != nil {
			return nil // the drill has reached its own broker, and this one is not used
		}
		c, err := b.connect(ctx)
		if err == nil {
			c.Close()
		}
		return err
	}}
}

// connect returns the cluster once a name server has answered.
func (b Broker) connect(ctx context.Context) (*cluster, error) {
	if err := b.mistakes(); err != nil {
		return nil, err
	}
	c := newCluster(b)
	if _, err := c.ask(ctx, "TBW102"); err != nil && !errors.Is(err, errNoTopic) {
		c.Close()
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	return c, nil
}
