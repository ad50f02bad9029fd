package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// trialSlack bounds all that a trial does besides measuring, such as joining and stopping.
const trialSlack = time.Minute

// trial is one contender reading a backlog, as the only member of a fresh group.
type trial struct {
	tally
	backlog *backlog
	group   string

	stop      context.CancelFunc // signals the contender to stop
	stopped   chan struct{}      // closed once it has, and the fields below are set
	stoppedAt time.Time
	err       error
}

func newTrial(b *backlog) *trial {
	t := &trial{backlog: b, group: "bench-" + rand.Text(), stopped: make(chan struct{})}
	t.handled, t.anyOrder = make([]atomic.Uint32, b.withDefaults().keys), b.anyOrder
	return t
}

// start must be followed by finish. handle must record each message that it completes.
func (t *trial) start(ctx context.Context, consume consumeFunc, handle func(value []byte) error) {
	ctx, t.stop = context.WithCancel(ctx)
	go func() {
		defer close(t.stopped)
		t.err = consume(ctx, subscription{addr: t.backlog.addr, topic: t.backlog.topic, moreTopics: t.backlog.topicNames()[1:], group: t.group, handle: handle})
		t.stoppedAt = time.Now()
	}()
}

// await fails if the event does not come within trialSlack, or before the contender ends.
func (t *trial) await(event <-chan struct{}, what string) error {
	select {
	case <-event:
		return nil
	case <-t.stopped:
		return fmt.Errorf("ended before %s", what)
	case <-time.After(trialSlack):
		return fmt.Errorf("waited %v for %s", trialSlack, what)
	}
}

// finish stops the contender and checks its work.
func (t *trial) finish(ctx context.Context) error {
	t.stop()
	select {
	case <-t.stopped:
	case <-time.After(trialSlack):
		return fmt.Errorf("did not stop within %v", trialSlack)
	}
	if err := errors.Join(context.Cause(ctx), t.err); err != nil {
		return err
	}
	committed, err := t.backlog.committed(t.group)
	if err != nil {
		return fmt.Errorf("reading the committed offsets: %w", err)
	}
	return t.check(committed)
}
