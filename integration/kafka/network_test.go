package kafka_test

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"
)

// Kafka's numbers for kinds of request.
const (
	produceRequest   = 0
	commitRequest    = 8
	joinRequest      = 11
	heartbeatRequest = 12
	syncRequest      = 14
)

// network carries one client's connections. It counts them, and can hold back their requests.
type network struct {
	open, waiting atomic.Int32

	mu       sync.Mutex
	kinds    []uint16
	released chan struct{}
}

func (n *network) carry(c *sarama.Config) { c.Net.Proxy.Enable, c.Net.Proxy.Dialer = true, n }

// hold delays plaintext requests of these kinds until release is called. One
// whose connection is closed meanwhile never arrives.
func (n *network) hold(kinds ...uint16) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	released := make(chan struct{})
	n.kinds, n.released = kinds, released
	return sync.OnceFunc(func() { close(released) })
}

func (n *network) Dial(kind, addr string) (net.Conn, error) {
	return n.DialContext(context.Background(), kind, addr)
}

func (n *network) DialContext(ctx context.Context, kind, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, kind, addr)
	if err != nil {
		return nil, err
	}
	n.open.Add(1)
	return &wire{Conn: conn, network: n, closed: make(chan struct{})}, nil
}

type wire struct {
	net.Conn
	network *network
	closing sync.Once
	closed  chan struct{}
}

// Write relies on sarama writing each request whole.
func (w *wire) Write(request []byte) (int, error) {
	n := w.network
	n.mu.Lock()
	held, released := len(request) >= 6 && slices.Contains(n.kinds, binary.BigEndian.Uint16(request[4:])), n.released
	n.mu.Unlock()
	if held {
		n.waiting.Add(1)
		select {
		case <-released:
		case <-w.closed:
		}
		n.waiting.Add(-1)
	}
	return w.Conn.Write(request)
}

func (w *wire) Close() error {
	err := w.Conn.Close()
	w.closing.Do(func() {
		close(w.closed)
		w.network.open.Add(-1)
	})
	return err
}
