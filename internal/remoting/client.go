package remoting

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// timeout bounds one request, with its connecting.
const timeout = 5 * time.Second

// writeGrace is how long a cancelled request may take to finish its frame.
const writeGrace = 500 * time.Millisecond

var errNoAnswer = errors.New("no answer in time")

// Client keeps one connection to each server. It is safe for concurrent use.
type Client struct {
	AccessKey, SecretKey string
	TLS                  *tls.Config

	opaque  atomic.Int32
	readers sync.WaitGroup
	mu      sync.Mutex
	conns   map[string]*conn
	closed  bool
}

// Refusal is a reply with a code other than success.
type Refusal struct {
	Code   int
	Remark string
}

func (r *Refusal) Error() string { return fmt.Sprintf("code %d: %.300q", r.Code, r.Remark) }

// Refused reports whether err is a reply with that code.
func Refused(err error, code int) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == code
}

type conn struct {
	net.Conn
	alive   context.Context
	end     context.CancelCauseFunc
	waiting sync.Map // of chan Command, by opaque
}

// Call sends a request and returns its successful reply.
func (c *Client) Call(ctx context.Context, addr string, code int, fields map[string]string, body []byte) (Command, error) {
	return c.call(ctx, addr, Command{Code: code, Fields: fields, Body: body}, timeout)
}

func (c *Client) call(ctx context.Context, addr string, request Command, within time.Duration, alsoGood ...int) (Command, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, within, errNoAnswer)
	defer cancel()
	request.Language, request.Version, request.Opaque = "GO", 317, c.opaque.Add(1)
	if c.AccessKey != "" {
		request.sign(c.AccessKey, c.SecretKey)
	}
	reply, err := c.exchange(ctx, addr, request)
	if err == nil && reply.Code != 0 && !slices.Contains(alsoGood, reply.Code) {
		err = &Refusal{reply.Code, reply.Remark}
	}
	if err != nil {
		return Command{}, fmt.Errorf("%s: %w", addr, err)
	}
	return reply, nil
}

func (c *Client) exchange(ctx context.Context, addr string, request Command) (Command, error) {
	frame, err := request.encode()
	if err != nil {
		return Command{}, err
	}
	conn, err := c.connect(ctx, addr)
	if err != nil {
		return Command{}, err
	}
	replies := make(chan Command, 1)
	conn.waiting.Store(request.Opaque, replies)
	defer conn.waiting.Delete(request.Opaque)

	conn.write(ctx, frame)
	select {
	case reply := <-replies:
		return reply, nil
	case <-conn.alive.Done():
		return Command{}, context.Cause(conn.alive)
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), errNoAnswer) {
			conn.end(errNoAnswer)
		}
		return Command{}, context.Cause(ctx)
	}
}

// write ends the connection if it is stuck after ctx has ended, since half a frame would
// spoil the stream. It does not do so at once, because other calls share the connection.
func (c *conn) write(ctx context.Context, frame []byte) {
	written := make(chan struct{})
	defer close(written)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-written:
		case <-time.After(writeGrace):
			c.end(errNoAnswer)
		}
	})()
	if _, err := c.Write(frame); err != nil {
		c.end(err)
	}
}

func (c *Client) connect(ctx context.Context, addr string) (*conn, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	live := func() *conn {
		if found := c.conns[addr]; found != nil && found.alive.Err() == nil {
			return found
		}
		return nil
	}
	c.mu.Lock()
	found := live()
	c.mu.Unlock()
	if found != nil {
		return found, nil
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	_ = socket.(*net.TCPConn).SetLinger(0) // so that a commit that was given up is not delivered late

	c.mu.Lock()
	defer c.mu.Unlock()
	if found = live(); found != nil || c.closed {
		_ = socket.Close()
		if c.closed {
			return nil, net.ErrClosed
		}
		return found, nil
	}
	fresh := &conn{Conn: socket}
	if c.TLS != nil {
		fresh.Conn = tls.Client(socket, c.TLS)
	}
	fresh.alive, fresh.end = context.WithCancelCause(context.Background())
	context.AfterFunc(fresh.alive, func() { _ = socket.Close() })
	if c.conns == nil {
		c.conns = map[string]*conn{}
	}
	c.conns[addr] = fresh
	c.readers.Go(fresh.read)
	return fresh, nil
}

func (c *conn) read() {
	for stream := bufio.NewReader(c); ; {
		reply, err := decode(stream)
		if err != nil {
			c.end(err)
			return
		}
		if reply.Flag&replyFlag == 0 {
			continue
		}
		if replies, ok := c.waiting.LoadAndDelete(reply.Opaque); ok {
			replies.(chan Command) <- reply
		}
	}
}

// Close ends every connection and the calls that wait on them.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	for _, conn := range c.conns {
		conn.end(net.ErrClosed)
	}
	c.mu.Unlock()
	c.readers.Wait()
}
