package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

const aloneArgument = "consume-alone"

var (
	peakMemory = metric{"peak RSS, MiB", 0}
	termToExit = metric{"ms from SIGTERM to exit", 0}
)

func memoryCase() benchCase {
	small, large := &backlog{topic: "memory-small"}, &backlog{topic: "memory-large"}
	enter := func(name, settings string, b *backlog, latency time.Duration, share int) contender {
		return contender{name, settings, func(ctx context.Context, _ *env) (sample, error) { return measureAlone(ctx, b, latency, b.size/share) }}
	}
	return benchCase{
		name:  "consumer/memory",
		about: "A process of its own, with default settings. " + backlogShape + " Needs Linux.",
		once:  true,
		setUp: func(ctx context.Context, e *env) error {
			return errors.Join(small.fill(ctx, e, scaled(e, 1_000_000)), large.fill(ctx, e, scaled(e, 10_000_000)))
		},
		contenders: []contender{
			enter("lastcall", "a no-op handler clears 10 million messages.", large, 0, 1),
			enter("lastcall-1M", "the same with 1 million.", small, 0, 1),
			enter("lastcall-slow", "a 10 ms handler, so that the buffers stay full, handles 20,000 of the 10 million.", large, 10*time.Millisecond, 500),
		},
		metrics: []metric{peakMemory, termToExit},
		targets: []target{{
			figure: metric{"the highest " + peakMemory.name, 0},
			value: func(r results) float64 {
				return max(r.median("lastcall", peakMemory), r.median("lastcall-1M", peakMemory), r.median("lastcall-slow", peakMemory))
			},
			bound: 150, atMost: true,
		}, ratioCeiling("lastcall-1M", peakMemory, 1.25)},
	}
}

func measureAlone(ctx context.Context, b *backlog, latency time.Duration, count int) (sample, error) {
	worker := exec.CommandContext(ctx, os.Args[0], aloneArgument, b.addr, b.topic, latency.String(), strconv.Itoa(count))
	out, err := worker.StdoutPipe()
	if err == nil {
		err = worker.Start()
	}
	if err != nil {
		return nil, err
	}
	bufio.NewScanner(out).Scan()
	var kiB float64
	_, err = fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", worker.Process.Pid), "VmHWM"), &kiB)
	signalled := time.Now()
	err = errors.Join(err, worker.Process.Signal(syscall.SIGTERM), worker.Wait())
	return sample{peakMemory: kiB / 1024, termToExit: time.Since(signalled).Seconds() * 1000}, err
}

// consumeAlone is the body of that process. It prints a line once it has handled the count.
func consumeAlone(args []string) error {
	latency, latencyErr := time.ParseDuration(args[2])
	count, countErr := strconv.ParseInt(args[3], 10, 64)
	var handled atomic.Int64
	c, err := consumer.New(kafkaAt(args[0]), consumer.Config{Group: "bench-" + rand.Text(), Topics: []consumer.Topic{{
		Name: args[1],
		Handler: func(context.Context, *consumer.Message) error {
			if time.Sleep(latency); handled.Add(1) == count {
				fmt.Println("done")
			}
			return nil
		},
	}}})
	if err := errors.Join(latencyErr, countErr, err); err != nil {
		return err
	}
	app := lifecycle.New(lifecycle.Config{})
	app.Add(c)
	return app.Run(context.Background())
}
