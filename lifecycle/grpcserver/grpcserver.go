// Package grpcserver runs a gRPC server under a lifecycle.App.
package grpcserver

import (
	"context"
	"net"

	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/lifecycle"
)

// New returns a server to register services on, and its component, to add to an
// app. Calls drain as [lifecycle.Server] says. A stream should end when
// [lifecycle.Draining] of its context is closed.
//
// Unless one is registered, the server gets the standard health service,
// which says NOT_SERVING once the stop has begun.
func New(addr string, options ...grpc.ServerOption) (*grpc.Server, *lifecycle.Server) {
	var component *lifecycle.Server
	server := grpc.NewServer(append([]grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			ctx, end := component.Track(ctx)
			defer end()
			return next(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			ctx, end := component.Track(stream.Context())
			defer end()
			return next(service, tracked{stream, ctx})
		}),
	}, options...)...)
	component = lifecycle.NewServer("grpc", addr, func(l net.Listener) error {
		defer serveHealth(server, component.Withdrawing())()
		return server.Serve(l)
	}, func(context.Context) { server.GracefulStop() })
	return server, component
}

type tracked struct {
	grpc.ServerStream
	ctx context.Context
}

func (t tracked) Context() context.Context { return t.ctx }
