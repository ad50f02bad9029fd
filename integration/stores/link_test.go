package stores_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/lastcall/lastcall/integration/internal/sqltest"
)

// link is a network between a pool and its server that can fail.
type link struct {
	cut        atomic.Bool // connections stay open and deliver nothing
	refusing   atomic.Bool // new connections are dropped
	loseCommit atomic.Bool // the next COMMIT arrives, and its connection breaks in place of the answer

	dialled, open, peak atomic.Int64

	// sever closes the connections. lib/pq cannot close a pool while one hangs.
	sever func()
}

// through returns the database behind a new link.
func through(t *testing.T, d sqltest.Database) (sqltest.Database, *link) {
	l := new(link)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	l.sever = func() { cancel(); listener.Close() }
	t.Cleanup(l.sever)
	var target string
	d = d.Edit(t, func(login *sqltest.Login) { target, login.Addr = login.Addr, listener.Addr().String() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(ctx, near, target)
		}
	}()
	return d, l
}

func (l *link) carry(ctx context.Context, near net.Conn, target string) {
	defer near.Close()
	if l.refusing.Load() {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	defer context.AfterFunc(ctx, func() { near.Close() })()
	l.dialled.Add(1)
	raise(&l.peak, l.open.Add(1))
	defer l.open.Add(-1)

	var doomed atomic.Bool
	go func() {
		defer near.Close()
		l.copy(near, far, func([]byte) bool { return !doomed.Load() })
	}()
	l.copy(far, near, func(p []byte) bool {
		if bytes.HasSuffix(bytes.ToUpper(bytes.TrimRight(p, "\x00")), []byte("COMMIT")) && l.loseCommit.CompareAndSwap(true, false) {
			doomed.Store(true)
		}
		return true
	})
}

// copy ends at the first read that passes refuses.
func (l *link) copy(to io.Writer, from io.Reader, passes func([]byte) bool) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		if l.cut.Load() {
			continue
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// raise keeps the highest n in peak.
func raise(peak *atomic.Int64, n int64) {
	for old := peak.Load(); n > old && !peak.CompareAndSwap(old, n); {
		old = peak.Load()
	}
}
