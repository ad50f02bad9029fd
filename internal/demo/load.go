package demo

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

// maxBatch bounds one write when the load has fallen behind.
const maxBatch = 1000

// load publishes numbered messages at a steady rate.
type load struct {
	publisher consumer.Publisher
	// message is set before the start.
	message   func(id int) consumer.Message
	perSecond int
	// window, unless it is zero, is how far the load may run ahead of handled.
	window  int
	handled atomic.Int64
	// resend repeats a write that failed, and so perhaps messages.
	resend bool

	// start may be called again, to no effect.
	start     func()
	cancel    context.CancelFunc
	ending    atomic.Bool
	confirmed atomic.Int64
	done      chan struct{}
	err       error // set before done is closed
}

// newLoad returns a load that has not begun.
func newLoad(publisher consumer.Publisher, config Config) *load {
	ctx, cancel := context.WithCancel(context.Background())
	l := &load{publisher: publisher, perSecond: config.Rate, resend: config.Kill, cancel: cancel, done: make(chan struct{})}
	if !config.demo() {
		l.window = l.messagesIn(interlude) // so that slow handlers can catch up at the end
	}
	l.start = sync.OnceFunc(func() {
		go func() {
			defer close(l.done)
			l.err = l.publish(ctx)
		}()
	})
	return l
}

func (l *load) messagesIn(d time.Duration) int { return int(d.Seconds() * float64(l.perSecond)) }

func (l *load) publish(ctx context.Context) error {
	for began := time.Now(); !l.ending.Load(); {
		if !wait.Sleep(ctx, 10*time.Millisecond) {
			return context.Cause(ctx)
		}
		due := l.messagesIn(time.Since(began))
		if l.window > 0 {
			due = min(due, int(l.handled.Load())+l.window)
		}
		var batch []consumer.Message
		for id := l.sent(); id < due && len(batch) < maxBatch; id++ {
			batch = append(batch, l.message(id))
		}
		err := l.publisher.Publish(ctx, batch...)
		for failed := time.Now(); err != nil && l.resend && time.Since(failed) < patience && wait.Sleep(ctx, 200*time.Millisecond); {
			err = l.publisher.Publish(ctx, batch...)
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
