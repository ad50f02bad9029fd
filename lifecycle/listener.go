package lifecycle

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// listener knows its open connections. A server forgets those that a handler has hijacked.
type listener struct {
	*net.TCPListener
	open counter

	mu          sync.Mutex
	closed      bool
	connections map[*connection]struct{}
}

type connection struct {
	*net.TCPConn
	used   atomic.Bool
	forget func()
}

func listen(ctx context.Context, addr string) (*listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &listener{TCPListener: l.(*net.TCPListener), connections: map[*connection]struct{}{}}, nil
}

func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		_ = socket.Close()
		return nil, net.ErrClosed
	}
	c := &connection{TCPConn: socket}
	c.forget = sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.connections, c)
		l.open.done()
	})
	l.connections[c] = struct{}{}
	l.open.add()
	return c, nil
}

// Close may be called twice, by the stop and by the server.
func (l *listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	return l.TCPListener.Close()
}

func (l *listener) closeConnections(which func(*connection) bool) {
	var chosen []*connection
	l.mu.Lock()
	for c := range l.connections {
		if which(c) {
			chosen = append(chosen, c)
		}
	}
	l.mu.Unlock()
	for _, c := range chosen {
		_ = c.Close()
	}
}

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if n > 0 {
		c.used.Store(true)
	}
	return n, err
}

func (c *connection) Close() error {
	defer c.forget()
	return c.TCPConn.Close()
}
