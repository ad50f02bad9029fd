// Package consumer runs handlers on the messages of a consumer group, and stops
// without losing or repeating any.
//
// Every stop, and every revoked partition, goes through the same steps: pause
// fetching, finish the handlers that are running, settle their messages, commit,
// and let go. Messages of one key run one at a time and in order; different keys
// run side by side, within a partition too. The file docs/guarantees.md states
// each promise with its limits.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/telemetry"
	"github.com/lastcall/lastcall/lifecycle"
)

// Consumer is one member of a group. Add it to a [lifecycle.App], or call
// [Consumer.Run]. It runs once.
type Consumer struct {
	broker Broker
	config Config
	logger *slog.Logger
	pools  map[string]*pool

	started       atomic.Bool
	session       Session
	background    sync.WaitGroup
	ticks         context.Context // ends after the last commit
	endTicks      context.CancelFunc
	commitTurn    chan struct{} // holds a token while a commit is under way
	exclusiveTurn chan struct{} // and while one message runs alone
	observer      observer

	mu       sync.Mutex
	stopping bool
	// claims has the partitions that are owned, and past ones that a stop would
	// still have to wait for or report.
	claims []*Claim
}

// New checks the configuration and reports all its mistakes. The broker's own
// settings are checked at the start, when it connects.
func New(broker Broker, config Config) (*Consumer, error) {
	config, err := config.Resolve()
	if broker == nil {
		err = errors.Join(errors.New("consumer: the broker is nil"), err)
	}
	if err != nil {
		return nil, err
	}
	c := &Consumer{
		broker:        broker,
		config:        config,
		logger:        config.Logger.With("group", config.Group),
		pools:         map[string]*pool{},
		commitTurn:    make(chan struct{}, 1),
		exclusiveTurn: make(chan struct{}, 1),
	}
	for _, t := range config.Topics {
		for _, wrap := range slices.Backward(config.Middleware) {
			t.Handler = wrap(t.Handler)
		}
		c.pools[t.Name] = newPool(t)
	}
	if d := drill.Current(); d != nil {
		c.rehearse(d)
	}
	return c, nil
}

// Run consumes until ctx ends, and then drains. Cancelling ctx does not cancel
// handlers. Run returns after the last commit, within [Config.StopTimeout]. The
// result is nil only if nothing was interrupted or abandoned and the broker
// accepted that commit; otherwise it names what was left.
func (c *Consumer) Run(ctx context.Context) error {
	return lifecycle.RunAlone(ctx, c, c.config.StopTimeout, c.config.Logger)
}

// Name implements [lifecycle.Component].
func (c *Consumer) Name() string { return fmt.Sprintf("consumer %q", c.config.Group) }

// Start implements [lifecycle.Component].
func (c *Consumer) Start(ctx context.Context, fail func(error)) error {
	if c.started.Swap(true) {
		return errors.New("already run; make another with consumer.New")
	}
	subscription := Subscription{Group: c.config.Group, Topics: map[string]string{}, Logger: c.logger}
	for _, t := range c.config.Topics {
		subscription.Topics[t.Name] = t.DeadLetterTopic
		if t.Retry.Durable {
			subscription.DurableRetry = append(subscription.DurableRetry, t.Name)
		}
	}
	session, err := c.broker.Connect(ctx, subscription)
	if err != nil {
		return err
	}
	c.session = session
	c.observe(telemetry.From(ctx))
	c.ticks, c.endTicks = context.WithCancel(context.Background())
	c.background.Go(func() { c.tick(c.ticks) })
	c.background.Go(func() {
		if err := session.Consume(c.assign); err != nil {
			fail(err)
		}
	})
	return nil
}

// Stop implements [lifecycle.Component].
func (c *Consumer) Stop(b lifecycle.Budget) (lifecycle.Summary, error) {
	c.mu.Lock()
	c.stopping = true
	claims := slices.Clone(c.claims)
	c.mu.Unlock()

	summary, err := c.drain(claims, b)
	began := time.Now()
	c.endTicks()
	if leaveErr := c.session.Leave(b.Leave); leaveErr != nil {
		err = errors.Join(err, fmt.Errorf("did not leave the group: %w", leaveErr))
	}
	c.background.Wait()
	for _, p := range c.pools {
		p.close()
	}
	summary.Phases = append(summary.Phases, lifecycle.Phase{Name: "leave", Duration: time.Since(began)})
	return summary, err
}

func (c *Consumer) assign(a Assignment) *Claim {
	c.forgetReleased(func(*Claim) bool { return true })
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pools[cmp.Or(a.RetryOf, a.Topic)]
	if c.stopping || p == nil {
		return nil
	}
	claim := newClaim(c, p, a)
	for _, earlier := range slices.Backward(c.claims) {
		if earlier.assignment.Topic == a.Topic && earlier.assignment.Partition == a.Partition {
			claim.follow(earlier)
			break
		}
	}
	c.claims = append(c.claims, claim)
	claim.logger.Info("partition assigned", "offset", a.Position.Offset)
	return claim
}

// forgetReleased drops past claims that have no handler left, once the member is
// in good standing again. Until then a stop still reports what they left uncommitted.
func (c *Consumer) forgetReleased(inGoodStanding func(*Claim) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claims = slices.DeleteFunc(c.claims, func(cl *Claim) bool {
		cl.pool.mu.Lock()
		defer cl.pool.mu.Unlock()
		return cl.state == released && cl.running == 0 && inGoodStanding(cl)
	})
}

// currentClaims returns the claims in order of topic and partition.
func (c *Consumer) currentClaims() []*Claim {
	c.mu.Lock()
	claims := slices.Clone(c.claims)
	c.mu.Unlock()
	slices.SortStableFunc(claims, func(a, b *Claim) int {
		return cmp.Or(cmp.Compare(a.assignment.Topic, b.assignment.Topic), cmp.Compare(a.assignment.Partition, b.assignment.Partition))
	})
	return claims
}
