package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/safetext"
)

type dlqReplayCommand struct {
	operatorFlags
	selectionFlags
	DryRun       bool    `help:"Count what would be replayed, and write nothing."`
	Rate         float64 `default:"100" help:"The most letters a second, with 0 for no limit."`
	AllGroups    bool    `help:"Publish to the origin topic, so that every group on it gets the message again."`
	AssumeOrigin string  `placeholder:"TOPIC" help:"The origin of letters that name none."`
	AssumeGroup  string  `placeholder:"GROUP" help:"The group of letters that name none. On Kafka it must run lastcall's consumer."`
}

func (dlqReplayCommand) Help() string {
	return `Gives each letter to the group that gave up on it, and to no other. It skips letters that were replayed before, so after an interruption run it again. It stops at the end that the topic had when it began; a message that fails again becomes a new dead letter. Run one replay of a topic at a time.

    lastcall dlq replay --kafka localhost:9092 orders.dlq --error timeout --dry-run
    lastcall dlq replay --config worker.yaml --since 2h --rate 500

The exit status is 0 only if every selected letter has been replayed, now or earlier.`
}

func (c dlqReplayCommand) Validate() error {
	if c.Rate >= 0 {
		return nil
	}
	return errors.New("--rate must be 0 or more")
}

func (c dlqReplayCommand) Run() error {
	return c.operate(func(ctx context.Context, admin operator.Admin, config consumer.Config, out io.Writer) error {
		selection, err := c.selection(admin, config)
		if err != nil {
			return err
		}
		progress, toName := newProgress(), 10
		selection.Progress = progress.letters
		outcome, err := operator.Replay{
			Selection: selection, Assume: operator.Target{Topic: c.AssumeOrigin, Group: c.AssumeGroup},
			AllGroups: c.AllGroups, DryRun: c.DryRun, Rate: c.Rate, Checking: progress.earlier,
			Failed: func(l *operator.Letter, err error) {
				if toName--; toName >= 0 {
					fmt.Fprintf(os.Stderr, "cannot replay %s %s: %s\n", cell(l.Topic), cell(l.ID), safetext.Error(err, 512))
				}
			},
		}.Run(ctx, admin)
		switch found := outcome.Replayed + outcome.Already; {
		case err != nil:
		case outcome.Failed > 0:
			err = fmt.Errorf("%d of the dead letters cannot be replayed", outcome.Failed)
		case found < len(selection.IDs):
			err = fmt.Errorf("only %d of the %d ids were found", found, len(selection.IDs))
		case found == 0:
			err = errors.New("no dead letter matches")
		}
		return cmp.Or(err, c.print(out, outcome, err == nil))
	})
}

func (c dlqReplayCommand) print(out io.Writer, outcome operator.Outcome, complete bool) error {
	if c.JSON {
		return printJSON(out, struct {
			operator.Outcome
			DryRun   bool `json:"dry_run"`
			Complete bool `json:"complete"`
		}{outcome, c.DryRun, complete})
	}
	verb := "replayed"
	if c.DryRun {
		verb = "would-replay"
	}
	_, err := fmt.Fprintf(out, "%s %d  already-replayed %d  failed %d\n", verb, outcome.Replayed, outcome.Already, outcome.Failed)
	return err
}
