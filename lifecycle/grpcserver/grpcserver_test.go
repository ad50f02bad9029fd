package grpcserver_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/grpcserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// service has a stream that ends with the drain, and a call that never does.
type service struct {
	health.UnimplementedHealthServer
	entered chan struct{}
}

func (s service) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	s.entered <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func (s service) Watch(_ *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	s.entered <- struct{}{}
	<-lifecycle.Draining(stream.Context())
	return nil
}

func TestStreamsAreToldAndStuckCallsAreCutOff(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, component := grpcserver.New("127.0.0.1:0")
	s := service{entered: make(chan struct{}, 2)}
	health.RegisterHealthServer(server, s)
	must(component.Start(t.Context(), func(err error) { t.Error(err) }))
	conn, err := grpc.NewClient(component.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(err)
	defer conn.Close()
	client := health.NewHealthClient(conn)
	stream, err := client.Watch(t.Context(), &health.HealthCheckRequest{})
	must(err)
	called := make(chan error)
	go func() {
		_, err := client.Check(t.Context(), &health.HealthCheckRequest{})
		called <- err
	}()
	<-s.entered
	<-s.entered

	budget, release := lifecycle.NewBudget(time.Minute)
	defer release()
	var endWork context.CancelFunc
	budget.Work, endWork = context.WithCancel(t.Context())
	go func() {
		defer endWork()
		if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
			t.Errorf("the stream ended with %v", err)
		}
	}()
	summary, err := component.Stop(budget)
	if err != nil || summary.Finished != 1 || len(summary.Interrupted) != 1 || len(summary.Abandoned) != 0 || <-called == nil {
		t.Errorf("got %+v, %v", summary, err)
	}
}

func TestHealthFollowsTheStopAndItsWatchDoesNotHoldIt(t *testing.T) {
	app := lifecycle.New(lifecycle.Config{Withdraw: time.Second})
	_, component := grpcserver.New("127.0.0.1:0")
	up, result := make(announcer), make(chan error)
	app.Add(component)
	app.Register(up)
	go func() { result <- app.Run(t.Context()) }()
	<-up
	conn, err := grpc.NewClient(component.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	stream, err := health.NewHealthClient(conn).Watch(t.Context(), &health.HealthCheckRequest{})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"SERVING", "NOT_SERVING"} {
		if got, err := stream.Recv(); got.GetStatus().String() != want {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
		app.Stop()
	}
	if err := <-result; err != nil {
		t.Error(err)
	}
}

// announcer is closed at the end of the start.
type announcer chan struct{}

func (announcer) Name() string                     { return "announcer" }
func (a announcer) Register(context.Context) error { close(a); return nil }
func (announcer) Deregister(context.Context) error { return nil }
func (announcer) Staleness() time.Duration         { return 0 }
