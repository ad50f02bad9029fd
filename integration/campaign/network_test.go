package campaign_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

// link is one worker's way to some servers, through toxiproxy.
type link struct {
	t       *testing.T
	proxies []*toxiproxy.Proxy
	via     map[string]string
}

func newLink(t *testing.T, targets ...string) *link {
	l := &link{t: t, via: map[string]string{}}
	for _, target := range targets {
		p := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), target, "127.0.0.1:0", target)
		must(t, p.Start())
		t.Cleanup(p.Stop)
		l.proxies, l.via[target] = append(l.proxies, p), p.Listen
	}
	return l
}

func (l *link) add(p *toxiproxy.Proxy, stream, kind, attributes string) (name string) {
	name = kind + "-" + stream
	_, err := p.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"name": %q, "type": %q, "stream": %q, "attributes": %s}`, name, kind, stream, attributes)))
	must(l.t, err)
	return name
}

// spoil applies a toxic in both directions while it calls during.
func (l *link) spoil(kind, attributes string, during func()) {
	for _, p := range l.proxies {
		for _, stream := range []string{"upstream", "downstream"} {
			name := l.add(p, stream, kind, attributes)
			defer func() { must(l.t, p.Toxics.RemoveToxic(context.Background(), name)) }()
		}
	}
	during()
}

// reroute makes the first target, a RocketMQ name server, give out the proxy's address for a broker.
func (l *link) reroute(broker string) {
	l.add(l.proxies[0], "downstream", "rewrite", fmt.Sprintf(`{"From": %q, "To": %q}`, broker, l.via[broker]))
}

// rewrite keeps the frames' lengths, since both ports have five digits.
type rewrite struct{ From, To string }

func init() { toxics.Register("rewrite", new(rewrite)) }

func (r *rewrite) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if chunk == nil {
				stub.Close()
				return
			}
			chunk.Data = bytes.ReplaceAll(chunk.Data, []byte(r.From), []byte(r.To))
			stub.Output <- chunk
		}
	}
}
