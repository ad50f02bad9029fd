package grpcserver_test

import (
	"context"
	"log"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/grpcserver"
)

func ExampleNew() {
	app := lifecycle.New(lifecycle.Config{})
	server, component := grpcserver.New(":9090")
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	app.Add(component)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
