package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/safetext"
)

type lagCommand struct {
	operatorFlags
	Group string `placeholder:"GROUP" help:"Any consumer group (default with --config: the file's)."`
}

func (lagCommand) Help() string {
	return `Shows the committed position, the end and the lag of each partition, in the topics where the group has an offset. It does not join or change the group.

    lastcall lag --kafka localhost:9092 --group billing

The exit status is 0 whatever the lag, and 1 if the group is unknown or a partition cannot be read.`
}

func (c lagCommand) Run() error {
	return c.operate(func(ctx context.Context, admin operator.Admin, config consumer.Config, out io.Writer) error {
		group := cmp.Or(c.Group, config.Group)
		if group == "" {
			return errors.New("name a group with --group")
		}
		lag, err := operator.Lag(ctx, admin, group)
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(out, lag)
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "TOPIC\tPARTITION\tPOSITION\tEND\tLAG")
		for _, p := range lag.Partitions {
			position, remark := "-", ""
			if at := p.Committed; at != nil {
				position = strconv.FormatInt(*at, 10)
				if *at < p.Oldest || *at > p.End {
					remark = fmt.Sprintf("  (out of range: the log begins at %d)", p.Oldest)
				}
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d%s\n", safetext.Escape(p.Topic), safetext.Escape(p.Name), position, p.End, p.Lag, remark)
		}
		fmt.Fprintf(table, "total\t\t\t\t%d\n", lag.Lag)
		return table.Flush()
	})
}
