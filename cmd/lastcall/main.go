// Command lastcall shows and checks how workers built with this module restart.
package main

import "github.com/alecthomas/kong"

type commands struct {
	Demo       demoCommand   `cmd:"" help:"Restart three workers under load, and count what was lost or repeated."`
	Drill      drillCommand  `cmd:"" help:"Restart your own worker under load, and count what was lost or repeated."`
	Lag        lagCommand    `cmd:"" help:"Show a group's position and lag in each partition."`
	DLQ        dlqCommand    `cmd:"" name:"dlq" help:"List, show and replay dead letters."`
	Check      checkCommand  `cmd:"" help:"Find the mistakes in a configuration file and in Kubernetes manifests."`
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
