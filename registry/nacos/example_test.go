package nacos_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/registry/nacos"
)

func Example() {
	registrar, err := nacos.New(nacos.Config{
		Servers: []constant.ServerConfig{{IpAddr: "nacos", Port: 8848}},
		Client:  constant.ClientConfig{NamespaceId: "prod"},
		Service: "billing",
		Port:    8080,
	})
	if err != nil {
		log.Fatal(err)
	}
	app := lifecycle.New(lifecycle.Config{})
	app.Add(lifecycle.HTTP(&http.Server{Addr: ":8080", ReadHeaderTimeout: 10 * time.Second}))
	app.Register(registrar)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
