// Command lastcall shows and checks how workers built with this module restart.
package main

import "github.com/alecthomas/kong"

type commands struct {
	Demo       demoCommand   `cmd:"" help:"Restart three workers under load, and count what was lost or repeated."`
	Check      checkCommand  `cmd:"" help:"Find the settings in Kubernetes manifests that spoil a start or a stop."`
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
