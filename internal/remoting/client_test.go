package remoting

import (
	"context"
	"net"
	"testing"
)

func TestCancelledCallLeavesTheSharedConnectionOpen(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go func() {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_ = l.Close() // so that a second connection fails
		for request, err := decode(conn); err == nil; request, err = decode(conn) {
			frame, _ := Command{Opaque: request.Opaque, Flag: replyFlag}.encode()
			_, _ = conn.Write(frame)
		}
	}()
	var client Client
	defer client.Close()
	for range 200 {
		if _, err := client.Call(t.Context(), l.Addr().String(), 1, nil, nil); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		_, _ = client.Call(ctx, l.Addr().String(), 1, nil, make([]byte, 64<<10))
	}
}
