package campaign_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

const (
	eventHeader = "event"
	keys        = 53
	burst       = 10
	burstEvery  = 100 * time.Millisecond
)

// event is an event's id, from which all else about it follows. A key's events are first sent in rising order.
type event int

func (e event) poison() bool    { return e%101 == 50 }
func (e event) failsOnce() bool { return e%37 == 7 }
func (e event) sentTwice() bool { return e%19 == 3 }

func (e event) message(topic, key string) consumer.Message {
	id := []byte(strconv.Itoa(int(e)))
	return consumer.Message{Topic: topic, Key: []byte(key), Value: id, Headers: []consumer.Header{{Key: eventHeader, Value: id}}}
}

func parseEvent(m *consumer.Message) (event, error) {
	n, err := strconv.Atoi(string(m.Value))
	return event(n), err
}

// load sends events steadily, and sends them again until the broker has confirmed them.
type load struct {
	topic string
	sent  atomic.Int64

	mu        sync.Mutex // held during a burst
	publisher consumer.PublishCloser
	// epoch is part of each key. Added partitions move keys, which no consumer can keep in order, so they get new ones.
	epoch int
}

func (l *load) run(ctx context.Context) {
	for wait.Sleep(ctx, burstEvery) {
		l.mu.Lock()
		var messages []consumer.Message
		for i := range event(burst) {
			e := event(l.sent.Load()) + i
			messages = append(messages, e.message(l.topic, fmt.Sprint(l.epoch, "-", e%keys)))
			if e.sentTwice() {
				messages = append(messages, messages[len(messages)-1])
			}
		}
		for deadline := time.Now().Add(patience); l.publisher.Publish(context.WithoutCancel(ctx), messages...) != nil && time.Now().Before(deadline); {
			time.Sleep(burstEvery)
		}
		l.sent.Add(burst)
		l.mu.Unlock()
	}
}
