package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/safetext"
)

type dlqShowCommand struct {
	operatorFlags
	Topic string `arg:"" help:"The dead-letter topic."`
	ID    string `arg:"" name:"id" help:"The letter's partition@offset, as list prints it."`
}

func (dlqShowCommand) Help() string {
	return `Prints the headers, the key and the value. What is not printable text is quoted and escaped as in Go. With --json the bytes are exact, in base64, or null.

    lastcall dlq show --kafka localhost:9092 orders.dlq 0@17
    lastcall dlq show --kafka localhost:9092 orders.dlq 0@17 --json | jq -r .value | base64 -d >payload

The exit status is 1 if there is no such letter.`
}

func (c dlqShowCommand) Run() error {
	return c.operate(func(ctx context.Context, admin operator.Admin, _ consumer.Config, out io.Writer) error {
		l, err := operator.Find(ctx, admin, c.Topic, c.ID)
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(out, wholeLetter(l))
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for _, h := range l.Message.Headers {
			fmt.Fprintf(table, "%s\t%s\n", safetext.Escape(h.Key), showBytes(h.Value))
		}
		fmt.Fprintf(table, "\nkey\t%s\nvalue\t%s\n", showBytes(l.Message.Key), showBytes(l.Message.Value))
		return table.Flush()
	})
}

func showBytes(b []byte) string {
	switch {
	case b == nil:
		return "(null)"
	case len(b) == 0:
		return `""`
	}
	return safetext.Escape(string(b))
}

func wholeLetter(l *operator.Letter) any {
	type header struct {
		Key   string `json:"name"`
		Value []byte `json:"value"`
	}
	headers := make([]header, len(l.Message.Headers))
	for i, h := range l.Message.Headers {
		headers[i] = header(h)
	}
	return struct {
		*operator.Letter
		Headers []header `json:"headers"`
		Key     []byte   `json:"key"`
		Value   []byte   `json:"value"`
	}{l, headers, l.Message.Key, l.Message.Value}
}
