package lifecycle_test

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/lastcall/lastcall/lifecycle"
)

func ExampleApp() {
	app := lifecycle.New(lifecycle.Config{Logger: slog.New(slog.DiscardHandler)})
	app.Flush("audit", func(context.Context) error {
		fmt.Println("flushed")
		return nil
	})
	mail := app.NewExecutor("mail", 32)
	app.Check(lifecycle.Check{Name: "greeting", Run: func(ctx context.Context) error {
		defer app.Stop() // as SIGTERM would
		return mail.Go(ctx, func(context.Context) error {
			fmt.Println("sent")
			return nil
		})
	}})
	fmt.Println(app.Run(context.Background()))
	// Output:
	// sent
	// flushed
	// <nil>
}
