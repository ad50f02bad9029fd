package demo

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

const (
	perSecond = 2000
	keys      = 1000
	// burst messages in a row share a key, so that they would overtake each
	// other if anything let them.
	burst = 4
	// maxBatch bounds one write when the load has fallen behind.
	maxBatch = 1000
)

func messagesIn(d time.Duration) int { return int(d.Seconds() * perSecond) }

// load publishes messages at a steady rate. Their values are 0, 1, 2 and so on.
type load struct {
	// start may be called again, to no effect.
	start     func()
	resend    bool
	cancel    context.CancelFunc
	ending    atomic.Bool
	confirmed atomic.Int64
	done      chan struct{}
	err       error // set before done is closed
}

// newLoad returns a load that has not begun. With resend, it repeats a write that failed, and so perhaps messages.
func newLoad(publisher consumer.Publisher, topic string, resend bool) *load {
	ctx, cancel := context.WithCancel(context.Background())
	l := &load{resend: resend, cancel: cancel, done: make(chan struct{})}
	l.start = sync.OnceFunc(func() {
		go func() {
			defer close(l.done)
			l.err = l.publish(ctx, publisher, topic)
		}()
	})
	return l
}

func (l *load) publish(ctx context.Context, publisher consumer.Publisher, topic string) error {
	for began := time.Now(); !l.ending.Load(); {
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
		var batch []consumer.Message
		for id, due := l.sent(), messagesIn(time.Since(began)); id < due && len(batch) < maxBatch; id++ {
			batch = append(batch, consumer.Message{
				Topic: topic,
				Key:   fmt.Appendf(nil, "key-%d", id/burst%keys),
				Value: []byte(strconv.Itoa(id)),
			})
		}
		err := publisher.Publish(ctx, batch...)
		for failed := time.Now(); err != nil && l.resend && time.Since(failed) < patience && sleep(ctx, 200*time.Millisecond) == nil; {
			err = publisher.Publish(ctx, batch...)
		}
		if err != nil {
			return fmt.Errorf("sending the load: %w", err)
		}
		l.confirmed.Add(int64(len(batch)))
	}
	return nil
}

// sent counts the messages that the broker has confirmed.
func (l *load) sent() int { return int(l.confirmed.Load()) }

// end lets the write under way finish, so that sent is exact once the load has ended.
func (l *load) end() {
	l.ending.Store(true)
	l.start() // a load that never began must end too
}

// abort ends the load now, and waits for that.
func (l *load) abort() {
	l.cancel()
	l.end()
	<-l.done
}

func (l *load) ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *load) failure() error {
	if l.ended() {
		return l.err
	}
	return nil
}
