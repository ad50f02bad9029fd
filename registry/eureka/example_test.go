package eureka_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/registry/eureka"
)

func Example() {
	registrar, err := eureka.New(eureka.Config{
		URLs: []string{"http://eureka-0:8761/eureka", "http://eureka-1:8761/eureka"},
		App:  "billing",
		Port: 8080,
	})
	if err != nil {
		log.Fatal(err)
	}
	app := lifecycle.New(lifecycle.Config{Grace: 2 * time.Minute, PreStop: lifecycle.NoPreStop})
	app.Add(lifecycle.HTTP(&http.Server{Addr: ":8080", ReadHeaderTimeout: 10 * time.Second}))
	app.Register(registrar)
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
