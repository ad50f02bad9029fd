package rocketmq_test

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// proxy passes connections on to a server.
type proxy struct {
	addr, target string
	// frozen holds back the server's answers.
	frozen atomic.Bool
	// plain counts the connections that did not begin with a TLS handshake.
	plain atomic.Int32
}

// listen serves each connection to a loopback port, until the test ends.
func (f *fixture) listen(serve func(net.Conn)) (addr string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	f.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String()
}

// newProxy in front of a name server can point its routes at a broker's proxy.
// Both ports have five digits, so the frames keep their lengths.
func (f *fixture) newProxy(target string, broker *proxy) *proxy {
	p := &proxy{target: target}
	p.addr = f.listen(func(client net.Conn) {
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		go func() {
			defer server.Close()
			const tlsHandshake = 0x16
			first := make([]byte, 1)
			if _, err := client.Read(first); err == nil && first[0] != tlsHandshake {
				p.plain.Add(1)
			}
			_, _ = io.Copy(server, io.MultiReader(bytes.NewReader(first), client))
		}()
		for buffer := make([]byte, 64<<10); err == nil; {
			var n int
			n, err = server.Read(buffer)
			answer := buffer[:n]
			if broker != nil {
				answer = bytes.ReplaceAll(answer, []byte(broker.target), []byte(broker.addr))
			}
			for p.frozen.Load() && f.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			_, _ = client.Write(answer)
		}
	})
	return p
}
