package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lastcall/lastcall/config"
	"github.com/lastcall/lastcall/internal/manifest"
	"github.com/lastcall/lastcall/internal/safetext"
	"github.com/lastcall/lastcall/lifecycle"
)

type checkCommand struct {
	Files        []string       `arg:"" optional:"" name:"file" help:"The worker's configuration file, and manifests in YAML or JSON of up to 16 MiB each, or - for manifests on standard input."`
	Config       string         `placeholder:"FILE" help:"The worker's configuration file, if its keys do not show it to be one."`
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
	return `Lists every mistake in a worker's configuration file, or prints its effective settings. The file's environment variables must be set. Only the worker itself can tell whether each topic has a handler.

Compares each Deployment, StatefulSet, DaemonSet and Pod with the worker's lifecycle.Config, which comes from that file or from the flags, which override it. It finds a grace that is too short, a preStop sleep that the worker does not know of, a startup probe that gives up early, liveness that asks for readiness or aggregate health, a shell that swallows SIGTERM, and a rollout that drops capacity. It contacts no cluster.

    lastcall check lastcall.yaml deployment.yaml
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

// checkReport is the output of --json.
type checkReport struct {
	manifest.Report
	Settings *config.Settings `json:"settings,omitempty"`
	Mistakes config.Mistakes  `json:"mistakes,omitempty"`
}

func (c checkCommand) run(stdin io.Reader, stdout io.Writer) error {
	report, err := c.check(stdin)
	if err == nil {
		err = c.write(stdout, report)
	}
	switch {
	case err != nil:
		return noVerdict{errors.New(safetext.Error(err, 2048))}
	case report.Faults > 0:
		return errors.New("the check found faults")
	}
	return nil
}

func (c checkCommand) check(stdin io.Reader) (report checkReport, err error) {
	configs, manifests := []string{}, []string{}
	if c.Config != "" {
		configs = append(configs, c.Config)
	}
	for _, file := range c.Files {
		if isConfiguration(file) {
			configs = append(configs, file)
		} else {
			manifests = append(manifests, file)
		}
	}
	var budget lifecycle.Config
	switch {
	case len(configs) > 1:
		return report, fmt.Errorf("%s and %s are both configuration files; check one at a time", configs[0], configs[1])
	case len(configs) == 1:
		settings, err := inspect(configs[0])
		if errors.As(err, &report.Mistakes) {
			report.Faults = len(report.Mistakes)
			return report, nil
		}
		report.Settings, budget = &settings, settings.Lifecycle
		if err != nil || len(manifests) == 0 {
			return report, err
		}
	case len(manifests) == 0:
		return report, errors.New("name a configuration file, manifests or both")
	}

	var workloads []manifest.Workload
	for _, file := range manifests {
		found, err := readManifest(file, stdin)
		if err != nil {
			return report, err
		}
		workloads = append(workloads, found...)
	}
	report.Report, err = manifest.Check(workloads, manifest.Worker{Config: c.override(budget), Workload: c.Workload, Container: c.Container})
	return report, err
}

func (c checkCommand) write(out io.Writer, report checkReport) (err error) {
	switch {
	case c.JSON:
		return printJSON(out, report)
	case report.Mistakes != nil:
		_, err = fmt.Fprintln(out, report.Mistakes)
	case report.Settings != nil:
		_, err = fmt.Fprintf(out, "# The effective settings\n%v\n", report.Settings)
	}
	if err != nil || len(report.Workloads) == 0 {
		return err
	}
	return report.WriteText(out)
}

// override lays the flags over the file's budget.
func (c checkCommand) override(file lifecycle.Config) lifecycle.Config {
	return lifecycle.Config{
		Grace:        cmp.Or(c.Grace, file.Grace),
		Drain:        cmp.Or(c.Drain, file.Drain),
		StartTimeout: cmp.Or(c.StartTimeout, file.StartTimeout),
		PreStop:      cmp.Or(zeroAs(lifecycle.NoPreStop, c.PreStop), file.PreStop),
		Withdraw:     cmp.Or(zeroAs(lifecycle.NoWithdraw, c.Withdraw), file.Withdraw),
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

var (
	configurationKey = regexp.MustCompile(`(?im)^\W{0,3}\b(kafka|rocketmq|topics|scheduler|lifecycle)"? *:`)
	manifestKey      = regexp.MustCompile(`(?m)(^|[{,])\W*(kind|apiVersion)"? *:`)
)

// isConfiguration goes by the keys, not by parsing, so that a file with invalid YAML is still known for what it is.
func isConfiguration(name string) bool {
	if info, err := os.Stat(name); name == "-" || err != nil || !info.Mode().IsRegular() || info.Size() > 16<<20 {
		return false // a pipe can be read only once
	}
	text, _ := os.ReadFile(name) // reading it as a manifest reports the error
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return configurationKey.Match(text) && !manifestKey.Match(text)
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
