package grpcserver

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/lifecycle"
)

func serveHealth(server *grpc.Server, withdrawing <-chan struct{}) (stop func()) {
	if _, own := server.GetServiceInfo()[healthpb.Health_ServiceDesc.ServiceName]; own {
		return func() {}
	}
	status := health.NewServer()
	for service := range server.GetServiceInfo() {
		status.SetServingStatus(service, healthpb.HealthCheckResponse_SERVING)
	}
	healthpb.RegisterHealthServer(server, drainingHealth{status})
	return when(withdrawing, status.Shutdown)
}

// drainingHealth ends its watches at the drain. The stock ones would hold the stop until its deadline.
type drainingHealth struct{ *health.Server }

func (h drainingHealth) Watch(request *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer when(lifecycle.Draining(ctx), cancel)()
	return h.Server.Watch(request, &grpc.GenericServerStream[healthpb.HealthCheckRequest, healthpb.HealthCheckResponse]{ServerStream: tracked{stream, ctx}})
}

func when(event <-chan struct{}, do func()) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		select {
		case <-event:
			do()
		case <-stopped:
		}
	}()
	return func() { close(stopped) }
}
