package consumer

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Message is one record of a topic.
//
// Each attempt gets its own Message, which the handler may change and keep. The
// bytes of Key and Value, and the Headers, are shared with later attempts and
// the dead letter: replace them, or use [Message.Clone], rather than write into them.
type Message struct {
	Topic     string
	Partition int32
	Offset    int64
	// Key is nil for a keyless message. An empty key is a key like any other.
	Key []byte
	// Value is nil for a tombstone.
	Value   []byte
	Headers []Header
	Time    time.Time
	// Attempt is 1 on the first run, and rises with each failure that spent an attempt.
	Attempt int
}

// Header is a named value that travels with a message. Names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header with exactly that name, or nil.
func (m *Message) Header(key string) []byte {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// Clone returns a copy that shares no memory with m. Nil and empty stay distinct.
func (m *Message) Clone() Message {
	var clone Message
	clone.copyOf(m, make([]byte, 0, min(m.size(), sharedSpace)))
	return clone
}

// copyOf appends the original's bytes to space, and returns that. What does not fit
// gets memory of its own, which then need not be zeroed first.
func (m *Message) copyOf(original *Message, space []byte) []byte {
	own := func(b []byte) []byte {
		if b == nil || len(b) > cap(space)-len(space) {
			return slices.Clip(slices.Clone(b))
		}
		start := len(space)
		space = append(space, b...)
		return space[start:len(space):len(space)]
	}
	*m = *original
	m.Key, m.Value, m.Headers = own(m.Key), own(m.Value), nil
	if len(original.Headers) > 0 {
		m.Headers = make([]Header, len(original.Headers))
		for i, h := range original.Headers {
			m.Headers[i] = Header{h.Key, own(h.Value)}
		}
	}
	return space
}

// size is what the message counts for against [Buffer.Bytes].
func (m *Message) size() int {
	n := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

// Handler processes one message. Returning nil acks it. An error or a panic
// nacks it; package ack has the errors that choose another outcome.
//
// ctx is cancelled only by the attempt's timeout, the drain deadline or the loss
// of the partition; [context.Cause] tells which. Neither a stop signal nor the
// handler's own return cancels it. A long handler can watch [lifecycle.Draining],
// save its place and return ack.Postpone.
type Handler func(ctx context.Context, m *Message) error

// Middleware wraps a handler. It runs once for each attempt, inside the timeout.
type Middleware func(next Handler) Handler

// The causes with which a handler's context is cancelled, beside [lifecycle.ErrDrainDeadline], which spends no attempt.
var (
	// ErrTimeout means that the attempt outlasted [Topic.Timeout]. It spends the attempt.
	ErrTimeout = errors.New("consumer: attempt timed out")
	// ErrPartitionLost means that another member may own the partition by now.
	// It spends no attempt, and the handler's result is discarded.
	ErrPartitionLost = errors.New("consumer: partition lost")
)
