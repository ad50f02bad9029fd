package grpcserver_test

import (
	"context"
	"log"

	"google.golang.org/grpc/reflection"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/grpcserver"
)

func ExampleNew() {
	app := lifecycle.New(lifecycle.Config{})
	server, component := grpcserver.New(":9090")
	reflection.Register(server) // and your own services
	app.Add(component)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
