// Command lastcall shows and checks how workers built with this module restart.
package main

import "github.com/alecthomas/kong"

type commands struct {
	Demo       demoCommand   `cmd:"" help:"Restart three workers under load, and count what was lost or repeated."`
	DemoWorker workerCommand `cmd:"" hidden:"" help:"Be one of the demo's workers."`
}

func main() {
	command := kong.Parse(new(commands),
		kong.Name("lastcall"),
		kong.Description("Tools for queue workers that survive restarts."),
		kong.ShortUsageOnError(),
	)
	command.FatalIfErrorf(command.Run())
}
