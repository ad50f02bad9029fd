package effects

import (
	"fmt"
	"math/rand/v2"

	"github.com/lastcall/lastcall/consumer"
)

const (
	accounts = 5
	keys     = 499
)

// event is an event's id, from which everything about it follows. Within each
// message key, events are first sent in rising order.
type event int

// account is unrelated to the key, so that shared transactions lock rows in
// different orders, and deadlock.
func (e event) account() int { return rand.New(rand.NewPCG(uint64(e), 0)).IntN(accounts) }

func (e event) amount() int64   { return int64(e) + 1 }
func (e event) failsOnce() bool { return e%251 == 7 }
func (e event) key() string     { return fmt.Sprint("key-", int(e)%keys) }

// copyKey returns the key of the event's second copy, or "" for the nine in ten that have none.
func (e event) copyKey() string {
	switch e % 20 {
	case 3:
		return e.key()
	case 13:
		return (e + keys/2).key()
	}
	return ""
}

func (e event) message(topic, key string) consumer.Message {
	return consumer.Message{Topic: topic, Key: []byte(key), Value: fmt.Appendf(nil, `{"id":%d}`, e)}
}

func parseEvent(value []byte) (e event, err error) {
	_, err = fmt.Sscanf(string(value), `{"id":%d}`, &e)
	return e, err
}

// load returns the messages of the events in [from, to). A copy follows its
// original at once, so that one on another partition races with it.
func load(topic string, from, to int) (messages []consumer.Message) {
	for e := event(from); e < event(to); e++ {
		messages = append(messages, e.message(topic, e.key()))
		if key := e.copyKey(); key != "" {
			messages = append(messages, e.message(topic, key))
		}
	}
	return messages
}
