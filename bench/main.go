// Bench measures lastcall beside its peers on real servers, and prints the
// results as Markdown. Run it on a quiet machine:
//
//	make bench ARGS='-run consumer/no-op -rounds 3'
//
// Progress goes to standard error. The exit status is non-zero if a measurement
// fails; a missed target is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

// allCases lists every suite, in the order of the report.
func allCases() []benchCase {
	return slices.Concat(
		consumerCases(),
		wideCases(),
		outboxCases(),
		deadLetterCases(),
		rocketMQCases(),
		dedupeCases(),
		lockCases(),
		schedulerCases(),
		telemetryCases(),
	)
}

type options struct {
	filter     *regexp.Regexp
	rounds     int
	scale      float64
	profileDir string
	chartFile  string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	if len(os.Args) > 1 && os.Args[1] == aloneArgument {
		if err := consumeAlone(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	o := options{filter: regexp.MustCompile("")}
	flag.Func("run", "measure only where `regexp` matches suite/case/contender; docs/performance.md names the cases", func(s string) (err error) {
		o.filter, err = regexp.Compile(s)
		return err
	})
	flag.IntVar(&o.rounds, "rounds", 5, "measurements of each contender in each case, except those that say they have one round")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the sizes and durations of throughput cases by this")
	flag.StringVar(&o.profileDir, "cpuprofile", "", "write a CPU profile of each measurement into `directory`")
	flag.StringVar(&o.chartFile, "chart", "", "draw the main cases into an SVG `file`")
	flag.Parse()
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) (err error) {
	cases := selectCases(allCases(), o.filter)
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case o.rounds < 1 || !(o.scale > 0):
		return errors.New("-rounds and -scale must be positive")
	case len(cases) == 0:
		return fmt.Errorf("-run %q matches nothing", o.filter)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	e := &env{scale: o.scale}
	defer func() { err = errors.Join(err, e.close()) }()

	printHeader(os.Stdout, o)
	var drawn chart
	for _, c := range cases {
		r, err := runCase(ctx, e, c, o)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		printCase(os.Stdout, c, r)
		drawn.add(c, r)
	}
	if o.chartFile == "" {
		return nil
	}
	return drawn.save(o.chartFile)
}
