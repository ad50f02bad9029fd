package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/lastcall/lastcall/internal/manifest"
	"github.com/lastcall/lastcall/internal/safetext"
	"github.com/lastcall/lastcall/lifecycle"
)

type checkCommand struct {
	Files        []string       `arg:"" name:"file" help:"Manifests in YAML or JSON, up to 16 MiB each, or - for standard input."`
	Grace        time.Duration  `placeholder:"DURATION" help:"The worker's Grace (default 30s)."`
	PreStop      *time.Duration `placeholder:"DURATION" help:"The worker's PreStop, with 0 for NoPreStop (default a third of the grace, at most 10s)."`
	Withdraw     *time.Duration `placeholder:"DURATION" help:"The worker's withdraw delay. Give it if the worker has a server (5s less PreStop, unless set) or a registry; none is assumed."`
	Drain        time.Duration  `placeholder:"DURATION" help:"The worker's Drain: its slowest handler, job or request."`
	StartTimeout time.Duration  `placeholder:"DURATION" help:"The worker's StartTimeout (default 1m)."`
	Workload     string         `placeholder:"NAME" help:"Check only the workloads of this name."`
	Container    string         `placeholder:"NAME" help:"Check this container, and skip workloads without it. By default: kubectl's default container, or the one named after the workload, or the one that probes /livez, or the first that is no well-known sidecar."`
	JSON         bool           `name:"json" help:"Print the report as JSON."`
}

func (checkCommand) Help() string {
	return `Compares each Deployment, StatefulSet, DaemonSet and Pod with the worker's lifecycle.Config, which the flags mirror. It finds a grace that is too short, a preStop sleep that the worker does not know of, a startup probe that gives up early, liveness that asks for readiness or aggregate health, a shell that swallows SIGTERM, and a rollout that drops capacity. It contacts no cluster.

    lastcall check --grace 45s --pre-stop 0 deployment.yaml
    helm template ./chart | lastcall check --workload billing -

The exit status is 0 if there are at most warnings, 1 for a fault, and 2 for input that is unreadable or has no workload.`
}

func (c checkCommand) Validate() error {
	for _, d := range []*time.Duration{&c.Grace, c.PreStop, c.Withdraw, &c.Drain, &c.StartTimeout} {
		if d != nil && (*d < 0 || *d > 365*24*time.Hour) {
			return fmt.Errorf("a duration must be between 0 and a year, not %v", *d)
		}
	}
	return nil
}

func (c checkCommand) Run() error { return c.run(os.Stdin, os.Stdout) }

func (c checkCommand) run(stdin io.Reader, stdout io.Writer) error {
	var workloads []manifest.Workload
	for _, file := range c.Files {
		found, err := readManifest(file, stdin)
		if err != nil {
			return notChecked{err}
		}
		workloads = append(workloads, found...)
	}
	report, err := manifest.Check(workloads, manifest.Worker{Config: c.config(), Workload: c.Workload, Container: c.Container})
	if err != nil {
		return notChecked{err}
	}
	write := report.WriteText
	if c.JSON {
		write = report.WriteJSON
	}
	if err := write(stdout); err != nil {
		return notChecked{err}
	}
	if report.Faults > 0 {
		return errors.New("the check found faults")
	}
	return nil
}

func (c checkCommand) config() lifecycle.Config {
	return lifecycle.Config{
		Grace: c.Grace, Drain: c.Drain, StartTimeout: c.StartTimeout,
		PreStop:  zeroAs(lifecycle.NoPreStop, c.PreStop),
		Withdraw: zeroAs(lifecycle.NoWithdraw, c.Withdraw),
	}
}

// zeroAs turns a flag into a field of lifecycle.Config, where 0 asks for the default.
func zeroAs(none time.Duration, flag *time.Duration) time.Duration {
	switch {
	case flag == nil:
		return 0
	case *flag == 0:
		return none
	}
	return *flag
}

func readManifest(name string, stdin io.Reader) ([]manifest.Workload, error) {
	if name == "-" {
		return manifest.Read("stdin", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return manifest.Read(name, file)
}

// notChecked is a failure to reach a verdict. Its exit status differs from a fault's.
type notChecked struct{ cause error }

func (e notChecked) Error() string { return safetext.Error(e.cause, 2048) }
func (notChecked) ExitCode() int   { return 2 }
