package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/lastcall/lastcall/internal/demo"
	"github.com/lastcall/lastcall/lifecycle"
)

type drillCommand struct {
	Samples       string        `required:"" placeholder:"FILE" help:"Messages that your handlers accept, one payload a line. They are sent in turn, over and over. {{id}} becomes a number that is unique to each copy."`
	Envelopes     bool          `help:"Each line is {\"topic\":…,\"key\":…,\"headers\":{…},\"value\":…}. Only value is required."`
	Rate          int           `default:"200" help:"Messages a second. The load waits for handlers that are 2 s behind."`
	Grace         time.Duration `placeholder:"DURATION" help:"Time from SIGTERM to SIGKILL: the pod's grace period, less any preStop sleep. Default: the worker's own Grace."`
	ReportTimeout time.Duration `default:"5s" help:"How long the program may take to show that it has the library."`
	Log           string        `placeholder:"FILE" help:"Append the workers' output to this file."`
	JSON          bool          `name:"json" help:"Print the verdict as JSON. Progress goes to standard error."`
	Broker        brokerFlags   `embed:""`
	Worker        []string      `arg:"" name:"command" help:"Your worker and its arguments, after --."`
}

func (drillCommand) Help() string {
	return `Runs three copies of your worker, unchanged, sends them your samples, and replaces them one by one with SIGTERM:

    lastcall drill --samples orders.jsonl -- ./my-worker --its-flags

The worker consumes throw-away topics named lastcall-drill-*, on an embedded Kafka broker unless you name one. Its publishers, outbox, jobs, leaders and registrars are off. YOUR HANDLERS' SIDE EFFECTS ARE REAL: give the worker a test database.

The exit status is 0 if nothing was lost, repeated, reordered or dead-lettered and every stop was clean and inside the grace period, 1 if not, and 2 if the drill could not be finished or cleared away.`
}

func (c drillCommand) Run() error {
	result, err := c.drill()
	if result == nil {
		return noVerdict{err}
	}
	faults := result.Faults()
	if c.JSON {
		err = errors.Join(err, printJSON(os.Stdout, newDrillVerdict(result, faults)))
	}
	if len(faults) > 0 {
		return fmt.Errorf("the worker failed the drill:\n%w", errors.Join(append(faults, err)...))
	}
	if err != nil {
		return noVerdict{err}
	}
	return nil
}

func (c drillCommand) drill() (*demo.Result, error) {
	switch {
	case c.Rate < 1 || c.Rate > 100_000:
		return nil, errors.New("--rate must be from 1 to 100000")
	case c.Grace < 0 || c.ReportTimeout <= 0:
		return nil, errors.New("--grace and --report-timeout must be positive")
	}
	if _, err := exec.LookPath(c.Worker[0]); err != nil {
		return nil, err
	}
	config := demo.Config{Worker: c.Worker, Rate: c.Rate, Grace: c.Grace, ReportTimeout: c.ReportTimeout}
	file, err := os.ReadFile(c.Samples)
	if err != nil {
		return nil, err
	}
	if config.Samples, err = demo.ParseSamples(file, c.Envelopes); err != nil {
		return nil, fmt.Errorf("%s: %w", c.Samples, err)
	}
	if b := c.Broker; len(b.Kafka) > 0 || len(b.RocketMQ) > 0 || b.Config != "" {
		if config.Broker, _, err = b.open(); err != nil {
			return nil, err
		}
	}
	if c.Log != "" {
		log, err := os.OpenFile(c.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		config.Log = log
	}
	return restartWorkers(config, map[bool]io.Writer{false: os.Stdout, true: os.Stderr}[c.JSON])
}

type drillVerdict struct {
	Passed bool `json:"passed"`
	demo.Tally
	SlowestStop float64     `json:"slowest_stop_seconds"`
	Grace       float64     `json:"grace_seconds"`
	Faults      []string    `json:"faults"`
	Stops       []drillStop `json:"stops"`
}

type drillStop struct {
	Worker  string            `json:"worker"`
	Seconds float64           `json:"seconds"`
	Clean   bool              `json:"clean"`
	Report  *lifecycle.Report `json:"report"`
}

func newDrillVerdict(r *demo.Result, faults []error) drillVerdict {
	slowest := r.Slowest()
	v := drillVerdict{Passed: len(faults) == 0, Tally: r.Tally, SlowestStop: slowest.Took.Seconds(), Grace: slowest.Grace.Seconds(), Faults: []string{}}
	for _, fault := range faults {
		v.Faults = append(v.Faults, fault.Error())
	}
	for _, s := range r.Stops {
		v.Stops = append(v.Stops, drillStop{s.Worker, s.Took.Seconds(), s.Err == nil, s.Report})
	}
	return v
}
