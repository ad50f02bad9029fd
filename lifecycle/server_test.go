package lifecycle

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// serve runs handler on a real socket, and returns its URL once the app is up.
func (r *rig) serve(t *testing.T, handler http.HandlerFunc) (url string, result func() error) {
	server, up := HTTP(&http.Server{Addr: "127.0.0.1:0", Handler: handler}), make(chan struct{})
	r.Add(server)
	r.Register(registry{r, 0, func(context.Context) error { close(up); return nil }, pass})
	result = r.begin(t)
	<-up
	t.Cleanup(http.DefaultClient.CloseIdleConnections)
	return "http://" + server.Addr().String(), result
}

func get(url string) (body string, closes bool, err error) {
	response, err := http.Get(url)
	if err != nil {
		return "", false, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), response.Close, err
}

func TestServerServesThroughTheWithdrawalAndFinishesItsRequests(t *testing.T) {
	r := newRig(Config{Grace: 10 * time.Minute, Withdraw: 5 * time.Minute})
	tasks := r.NewExecutor("mail", 1)
	url, result := r.serve(t, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, "done")
		if err := tasks.Go(request.Context(), pass); err != nil {
			t.Error(err)
		}
	})
	r.Stop()
	for closes := false; !closes; { // the stop marks the server a moment after the trigger
		var body string
		var err error
		if body, closes, err = get(url); body != "done" {
			t.Fatalf("during the withdrawal: %q, %v", body, err)
		}
	}
	r.running().times.hurry()
	_ = result() // what a hurried stop interrupts is another test's subject
	if _, _, err := get(url); err == nil {
		t.Error("the listener is still open")
	}
}

func TestLongLivedConnectionsAreToldAndWaitedFor(t *testing.T) {
	r, entered := newRig(Config{Withdraw: NoWithdraw}), make(chan struct{})
	r.resource("db")
	url, result := r.serve(t, func(w http.ResponseWriter, request *http.Request) {
		draining := Draining(request.Context())
		if request.URL.Path == "/events" {
			close(entered)
			<-draining
			_, _ = io.WriteString(w, "bye")
			return
		}
		socket, err := websocket.Accept(w, request, nil)
		if err != nil {
			t.Error(err)
			return
		}
		go func() { // so the handler returns, and only the connection is left to wait for
			<-draining
			time.Sleep(50 * time.Millisecond)
			r.note("close frame")
			_ = socket.Close(websocket.StatusGoingAway, "restarting")
		}()
	})
	spare, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer spare.Close()
	socket, _, err := websocket.Dial(t.Context(), url, nil) //nolint:bodyclose // The socket owns it.
	if err != nil {
		t.Fatal(err)
	}
	go func() { <-entered; r.Stop() }()
	if body, _, err := get(url + "/events"); body != "bye" {
		t.Errorf("the stream ended with %q, %v", body, err)
	}
	if _, _, err := socket.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("the socket ended with %v", err)
	}
	if err := result(); err != nil || r.Report().Components[0].Finished == 0 {
		t.Errorf("got %v and %+v", err, r.Report())
	}
	r.expect(t, "register", "deregister", "close frame", "close db")
}

func TestWhatOutlastsTheDrainIsCutOffAndCounted(t *testing.T) {
	r, entered := newRig(Config{Withdraw: NoWithdraw}), make(chan net.Conn)
	url, result := r.serve(t, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/hijack" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			entered <- conn
			return
		}
		w.Header().Set("Connection", "close")
		entered <- nil
		if <-request.Context().Done(); !errors.Is(context.Cause(request.Context()), ErrDrainDeadline) {
			t.Error(context.Cause(request.Context()))
		}
	})
	ended := make(chan struct{})
	for _, path := range []string{"/hijack", "/slow", "/slow"} {
		go func() { _, _, _ = get(url + path); ended <- struct{}{} }()
		<-entered
	}
	for r.Status().Components[0].InFlight != 2 {
		time.Sleep(time.Millisecond)
	}
	r.Stop()
	r.running().times.hurry()
	if err := result(); !errors.Is(err, ErrUnclean) || !strings.Contains(err.Error(), `interrupted "request" ×2, "connection"`) {
		t.Errorf("got %v", err)
	}
	for range 3 {
		<-ended
	}
}

func TestPortThatIsTakenFailsTheStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for _, probeAddr := range []string{"", taken.Addr().String()} {
		r := newRig(Config{ProbeAddr: probeAddr})
		r.Add(HTTP(&http.Server{Addr: taken.Addr().String()}))
		r.resource("db")
		if err := r.begin(t)(); err == nil || !strings.Contains(err.Error(), taken.Addr().String()) {
			t.Errorf("got %v", err)
		}
		r.expect(t, "close db")
	}
}

func TestTLSWithoutACertificateFailsBeforeRegistration(t *testing.T) {
	r, server := newRig(Config{}), &http.Server{Addr: "127.0.0.1:0"}
	r.Add(HTTP(server))
	server.TLSConfig = new(tls.Config) // after the wiring
	r.Register(registry{r, 0, pass, pass})
	if err := r.begin(t)(); err == nil || !strings.Contains(err.Error(), "no certificate") {
		t.Errorf("got %v", err)
	}
	r.expect(t)
}
