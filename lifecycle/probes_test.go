package lifecycle

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"testing"
	"time"
)

func TestProbeServerClosesAfterTheLastResource(t *testing.T) {
	addr := make(chan string, 1)
	logger := slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "addr" {
			addr <- a.Value.String()
		}
		return a
	}}))
	app := New(Config{ProbeAddr: "127.0.0.1:0", Logger: logger})
	var base string
	ask := func(path string) int {
		client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
		response, err := client.Get(base + path)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	app.Check(Check{Name: "stop", Run: func(context.Context) error {
		base = "http://" + <-addr
		app.Stop()
		return nil
	}})
	var live, ready int
	app.Resource("db", closer(func() error {
		live, ready = ask("/livez"), ask("/readyz")
		return nil
	}))
	if err := app.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if after := ask("/livez"); live != http.StatusOK || ready != http.StatusServiceUnavailable || after != 0 {
		t.Errorf("while closing, /livez gave %d and /readyz %d; afterwards /livez gave %d", live, ready, after)
	}
}
