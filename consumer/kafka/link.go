package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/net/proxy"
)

// sockets is a dialer that can cut all its connections. No sarama call takes a
// context, so closing the socket under it is the only hard deadline.
type sockets struct {
	dialer  proxy.Dialer
	timeout time.Duration
	alive   context.Context
	cut     context.CancelFunc
}

// withSockets returns a copy of config whose connections all close when cut is called.
func withSockets(config *sarama.Config) (_ *sarama.Config, cut func()) {
	s := &sockets{timeout: config.Net.DialTimeout, dialer: config.Net.Proxy.Dialer}
	if !config.Net.Proxy.Enable {
		s.dialer = &net.Dialer{KeepAlive: config.Net.KeepAlive, LocalAddr: config.Net.LocalAddr}
	}
	s.alive, s.cut = context.WithCancel(context.Background())
	own := *config
	own.Net.Proxy.Enable, own.Net.Proxy.Dialer = true, s
	return &own, s.cut
}

func (s *sockets) Dial(network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.alive, s.timeout)
	defer cancel()
	conn, err := s.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		// Otherwise the kernel goes on sending a request that was given up, and an old commit can follow a newer one.
		_ = tcp.SetLinger(0)
	}
	return &socket{conn, context.AfterFunc(s.alive, func() { _ = conn.Close() })}, nil
}

func (s *sockets) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if d, ok := s.dialer.(proxy.ContextDialer); ok {
		return d.DialContext(ctx, network, addr)
	}
	type dialled struct {
		conn net.Conn
		err  error
	}
	result := make(chan dialled)
	go func() {
		conn, err := s.dialer.Dial(network, addr)
		select {
		case result <- dialled{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case r := <-result:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}

// link is one connection for one purpose. Kafka answers a connection's requests
// in order, so a join, a fetch, a heartbeat and a commit each need their own.
type link struct {
	config  *sarama.Config
	timeout time.Duration
	turn    turn

	broker *sarama.Broker
	cut    func()
}

var errNoAnswer = errors.New("no answer in time")

func newLink(config *sarama.Config, timeout time.Duration) *link {
	own := *config
	own.Net.ReadTimeout = timeout + time.Second // so that the link's own timeout comes first
	return &link{config: &own, timeout: timeout, turn: newTurn()}
}

// call makes one request to addr, connecting if need be. It returns as soon as
// ctx or the link's timeout ends. After any error the next call reconnects.
func call[Request, Response any](ctx context.Context, l *link, addr string, send func(*sarama.Broker, Request) (Response, error), request Request) (response Response, err error) {
	if err := l.turn.take(ctx); err != nil {
		return response, fmt.Errorf("broker %s: %w", addr, err)
	}
	defer l.turn.give()
	ctx, cancel := context.WithTimeoutCause(ctx, l.timeout, errNoAnswer)
	defer cancel()

	fresh := l.broker == nil || l.broker.Addr() != addr
	if fresh {
		l.disconnect()
		var config *sarama.Config
		config, l.cut = withSockets(l.config)
		l.broker = sarama.NewBroker(addr)
		err = l.broker.Open(config)
	}
	broker, cut := l.broker, l.cut
	stayed := context.AfterFunc(ctx, func() { hangUp(broker, cut) })
	if err == nil && fresh {
		_, err = l.broker.Connected()
	}
	if err == nil {
		response, err = send(l.broker, request)
	}
	if !stayed() || err != nil {
		l.disconnect()
	}
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed):
		err = fmt.Errorf("SASL user %q was refused: %w", l.config.Net.SASL.User, err)
	case errors.Is(err, sarama.ErrIllegalSASLState):
		err = fmt.Errorf("it does not expect SASL; check that TLS and SASL match this listener: %w", err)
	case errors.Is(err, sarama.ErrUnsupportedSASLMechanism):
		err = fmt.Errorf("it does not offer %s: %w", l.config.Net.SASL.Mechanism, err)
	case fresh && isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE, sarama.ErrNotConnected):
		err = fmt.Errorf("it closed the connection; check that TLS and SASL match this listener: %w", err)
	}
	return response, fmt.Errorf("broker %s: %w", addr, err)
}

func (l *link) disconnect() {
	if l.broker != nil {
		hangUp(l.broker, l.cut)
		l.broker = nil
	}
}

// hangUp ends a request in either of its waits: cut, for the socket, and Close, for a quota's throttle.
func hangUp(broker *sarama.Broker, cut func()) {
	cut()
	_ = broker.Close() // it fails only if the socket is already gone
}

// close waits for a call under way, so end that call's context first.
func (l *link) close() {
	l.turn <- struct{}{}
	defer l.turn.give()
	l.disconnect()
}
