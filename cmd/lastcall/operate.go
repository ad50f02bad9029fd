package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/safetext"
)

// operatorFlags are those that lag and dlq share.
type operatorFlags struct {
	brokerFlags
	JSON bool `name:"json" help:"Print the result as JSON."`
}

// operate connects and calls do.
func (f operatorFlags) operate(do func(ctx context.Context, admin operator.Admin, config consumer.Config, out io.Writer) error) error {
	broker, config, err := f.open()
	if err != nil {
		return err
	}
	operable, ok := broker.(operator.Broker)
	if !ok {
		return errors.New("this command needs Kafka or RocketMQ")
	}
	ctx, stop := untilSignal()
	defer stop()

	admin, err := operable.Admin(ctx)
	if err == nil {
		defer admin.Close()
		out := bufio.NewWriter(os.Stdout)
		err = cmp.Or(do(ctx, admin, config, out), out.Flush())
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.New("interrupted before the end")
	}
	return errors.New(safetext.Error(err, 2048))
}

// progress writes to stderr every two seconds, so short work shows none.
type progress struct{ last time.Time }

func newProgress() *progress { return &progress{time.Now()} }

func (p *progress) due() bool {
	if time.Since(p.last) < 2*time.Second {
		return false
	}
	p.last = time.Now()
	return true
}

func (p *progress) letters(done, total int64) {
	if p.due() {
		fmt.Fprintf(os.Stderr, "at %d of %d dead letters\n", done, total)
	}
}

func (p *progress) earlier(found int) {
	if p.due() {
		fmt.Fprintf(os.Stderr, "found %d earlier replays so far\n", found)
	}
}
