package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/internal/wait"
)

// commitInterval bounds what a crash repeats.
const commitInterval = time.Second

var (
	lastCommitRetry     = Retry{Backoff: 5 * time.Millisecond, MaxBackoff: 200 * time.Millisecond}
	errCommitUnanswered = errors.New("the broker did not answer in time")
)

// tick commits and inspects the claims until ctx ends, through a drain too.
func (c *Consumer) tick(ctx context.Context) {
	ticker := time.NewTicker(commitInterval)
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		c.forgetReleased(func(claim *Claim) bool { return claim.assignment.Held(time.Now()) })
		for _, claim := range c.currentClaims() {
			claim.inspect()
		}
		for _, p := range c.pools {
			c.inspectBreaker(p)
		}
		// One refusal is usual during a rebalance.
		if err := c.commit(ctx); err == nil {
			failures = 0
		} else if failures++; failures%10 == 2 && ctx.Err() == nil {
			c.logger.Warn("commits are failing; a crash now would repeat more", "error", err)
		}
	}
}

// commitLast commits until the broker has accepted the claims' positions, they are lost, or ctx ends.
func (c *Consumer) commitLast(ctx context.Context, claims []*Claim) {
	tries := 0
	outstanding := func(claim *Claim) (worthTrying bool) {
		claim.locked(func() {
			_, changed := claim.uncommitted()
			worthTrying = changed && claim.state != released && (tries == 0 || !errors.Is(claim.commitErr, ErrTooLarge))
		})
		return worthTrying
	}
	for ; slices.ContainsFunc(claims, outstanding); tries++ {
		if tries > 0 && !wait.Sleep(ctx, lastCommitRetry.delay(tries)) {
			return
		}
		_ = c.commit(ctx) // each claim keeps its own verdict
	}
}

func (c *Claim) uncommitted() (ack.Position, bool) {
	c.applySkip()
	position := c.ledger.Position()
	if c.assignment.OffsetOnly {
		position.Metadata = ""
	}
	position.Mark = c.currentMark(position.Offset)
	return position, position != c.committed || c.resend
}

// commit stores every position that has changed, and returns one of the
// refusals, if any. Commits take turns, and each reads the ledgers in its turn,
// so an older position is never sent after a newer one.
func (c *Consumer) commit(ctx context.Context) error {
	select {
	case c.commitTurn <- struct{}{}:
		defer func() { <-c.commitTurn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var commits []Commit
	for _, claim := range c.currentClaims() {
		claim.locked(func() {
			if position, changed := claim.uncommitted(); changed && claim.state != released {
				commits = append(commits, Commit{claim, claim.assignment.Topic, claim.assignment.Partition, position})
			}
		})
	}
	if len(commits) == 0 {
		return nil
	}
	return c.observer.commit(ctx, func() error { return c.store(ctx, commits) })
}

func (c *Consumer) store(ctx context.Context, commits []Commit) (refusal error) {
	var bare []Commit
	for i, err := range c.session.Commit(ctx, commits) {
		commit := commits[i]
		commit.Claim.recordCommit(commit.Position, err)
		if err != nil {
			refusal = err
		}
		if errors.Is(err, ErrTooLarge) {
			commit.Position = ack.Position{Offset: commit.Position.Offset}
			bare = append(bare, commit)
		}
	}
	// A broker with a low metadata limit still takes the offset. The claim stays
	// uncommitted, since what is settled above that offset would repeat.
	if len(bare) > 0 {
		c.session.Commit(ctx, bare)
	}
	return refusal
}

func (c *Claim) recordCommit(position ack.Position, verdict error) {
	c.locked(func() {
		if verdict == nil {
			c.committed, c.resend = position, false
		}
		c.doubted = c.doubted || verdict != nil || c.assignment.OffsetOnly
		if c.state != released {
			c.commitErr = verdict
		}
	})
}
