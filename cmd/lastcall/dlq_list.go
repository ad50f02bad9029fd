package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/safetext"
)

type dlqListCommand struct {
	operatorFlags
	selectionFlags
	Limit uint `default:"20" help:"How many letters to print, with 0 for all. The counts cover every match."`
}

func (dlqListCommand) Help() string {
	return `Reads the dead-letter topics to their present end, and changes nothing. A replayed letter stays in its topic; "replay --dry-run" counts those that are still to do.

    lastcall dlq list --kafka localhost:9092 orders.dlq --since 2h
    lastcall dlq list --rocketmq localhost:9876 --group billing --error timeout

The exit status is 0, also if nothing matches, and 1 if a topic cannot be read to its end.`
}

func (c dlqListCommand) Run() error {
	return c.operate(func(ctx context.Context, admin operator.Admin, config consumer.Config, out io.Writer) error {
		selection, err := c.selection(admin, config)
		if err != nil {
			return err
		}
		selection.Progress = newProgress().letters
		var list listing = &textListing{table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
		if c.JSON {
			list = &jsonListing{out: out}
		}
		var tally operator.Tally
		err = selection.Each(ctx, admin, func(l *operator.Letter) error {
			if tally.Add(l); c.Limit == 0 || uint(tally.Total) <= c.Limit {
				return list.add(l)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return list.end(&tally)
	})
}

// listing prints letters as they come, so that any number fits in memory.
type listing interface {
	add(*operator.Letter) error
	end(*operator.Tally) error
}

type textListing struct {
	table *tabwriter.Writer
	rows  int
}

func (t *textListing) add(l *operator.Letter) error {
	if t.rows == 0 {
		fmt.Fprintln(t.table, "TOPIC\tID\tFAILED\tORIGIN\tGROUP\tATTEMPTS\tERROR")
	}
	origin := l.Origin
	if l.OriginPartition != "" {
		origin += "/" + l.OriginPartition + "@" + l.OriginOffset
	}
	fmt.Fprintf(t.table, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", cell(l.Topic), cell(l.ID), l.FailedAt.Format(time.RFC3339), cell(origin), cell(l.Group), l.Attempts, cell(l.Error))
	if t.rows++; t.rows%1000 == 0 {
		return t.table.Flush()
	}
	return nil
}

func (t *textListing) end(tally *operator.Tally) error {
	if more := tally.Total - t.rows; more > 0 {
		fmt.Fprintf(t.table, "and %d more; --limit 0 prints all\n", more)
	}
	if tally.Total > 0 {
		fmt.Fprintln(t.table, "\nCOUNT\tERROR")
	}
	for _, e := range tally.Errors() {
		fmt.Fprintf(t.table, "%d\t%s\n", e.Count, cell(e.Error))
	}
	fmt.Fprintf(t.table, "%d\tin all\n", tally.Total)
	return t.table.Flush()
}

func cell(text string) string {
	if longest := 160; len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return cmp.Or(safetext.Escape(text), "-")
}

type jsonListing struct {
	out   io.Writer
	begun bool
}

const jsonListStart = `{"letters":[`

func (j *jsonListing) add(l *operator.Letter) error {
	before := ","
	if !j.begun {
		before, j.begun = jsonListStart, true
	}
	encoded, err := toJSON(l)
	if err == nil {
		_, err = fmt.Fprintf(j.out, "%s\n%s", before, encoded)
	}
	return err
}

func (j *jsonListing) end(tally *operator.Tally) error {
	if !j.begun {
		fmt.Fprint(j.out, jsonListStart)
	}
	encoded, err := toJSON(tally.Errors())
	if err == nil {
		_, err = fmt.Fprintf(j.out, "\n],\"errors\":%s,\"total\":%d}\n", encoded, tally.Total)
	}
	return err
}
