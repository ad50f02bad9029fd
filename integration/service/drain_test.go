package service

import (
	"context"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestSIGTERMFinishesSlowRequestAndClosesWebSocket(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	// A withdraw delay would outlast the request, and leave the drain nothing to wait for.
	r := newRig(t, lifecycle.NoWithdraw)
	p := r.start()
	must(t, p.Ready(ctx))

	conn, _, err := websocket.Dial(ctx, "ws://"+p.addr+"/socket", nil) //nolint:bodyclose // The connection owns it.
	must(t, err)
	defer func() { _ = conn.CloseNow() }()
	answered := make(chan error, 1)
	go func() { answered <- call(ctx, http.DefaultClient, http.MethodPost, "http://"+p.addr+"/slow", "1") }()
	r.await("the slow request to begin", func() bool { return len(r.noted(slowBegan)) > 0 })
	must(t, p.Signal(fleet.Term))

	if _, _, err := conn.Read(ctx); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("the WebSocket ended with %v, want a close frame", err)
	}
	if len(answered) > 0 {
		t.Error("the request was over before the drain began")
	}
	must(t, <-answered)
	_, took := r.awaitExits()
	if written, _ := r.effects(request); !written["1"] {
		t.Errorf("the request's task wrote nothing; refusals: %v", r.noted(refused))
	}
	t.Logf("the stop took %v", took)
}
