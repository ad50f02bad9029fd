package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"

	"github.com/google/pprof/profile"
)

// The library has no build without telemetry to compare with, and a few percent would drown in the noise between runs.
const shareMethod = "The CPU share counts the samples in telemetry's code and OpenTelemetry's, and those on the consumer's lines that " +
	"check for a provider or raise a counter, or on the line after, where a sample may land late. The next column adds all the " +
	"own time of the functions that have such a line, most of which is their real work. Both leave out the garbage collector's " +
	"background work. A further run records every allocation, and counts those in telemetry's code and OpenTelemetry's."

var (
	cpuShare       = metric{"telemetry's % of CPU", 2}
	hostShare      = metric{"% with its hosts", 2}
	cpuSamples     = metric{"CPU samples", 0}
	ownAllocations = metric{"telemetry's allocations/message", 3}
)

const consumerPackage = "github.com/lastcall/lastcall/consumer."

// hosts are the functions on a message's path that have a line of telemetry's in them, with a text that marks it.
var hosts = map[string]string{
	consumerPackage + "(*pool).work":     ".observer",
	consumerPackage + "(*Claim).succeed": ".counts.",
	consumerPackage + "(*Claim).Deliver": ".counts.",
}

// onTelemetryLine reads the source, so it needs the checkout that the program was built from.
func onTelemetryLine(f runtime.Frame) (bool, error) {
	source, err := os.ReadFile(f.File)
	lines := strings.Split(string(source), "\n")
	if err != nil || f.Line < 2 || f.Line > len(lines) || !bytes.Contains(source, []byte(hosts[f.Function])) {
		return false, errors.Join(fmt.Errorf("cannot find telemetry's line in %s", f.Function), err)
	}
	return strings.Contains(lines[f.Line-2]+lines[f.Line-1], hosts[f.Function]), nil
}

func measureShare(ctx context.Context, e *env, b *backlog, consume consumeFunc) (sample, error) {
	var cpu bytes.Buffer
	if err := pprof.StartCPUProfile(&cpu); err != nil {
		return nil, fmt.Errorf("this case takes its own profile, so leave out -cpuprofile: %w", err)
	}
	var err error
	for range 4 { // for about a thousand samples
		_, failure := measureThroughput(ctx, e, newTrial(b), consume, 0)
		err = errors.Join(err, failure)
	}
	pprof.StopCPUProfile()
	if err != nil {
		return nil, err
	}
	parsed, err := profile.Parse(&cpu)
	if err != nil {
		return nil, err
	}
	var own, hosted, all float64
	for _, s := range parsed.Sample {
		var stack []runtime.Frame
		for _, location := range s.Location {
			for _, line := range location.Line {
				stack = append(stack, runtime.Frame{Function: line.Function.Name, File: line.Function.Filename, Line: int(line.Line)})
			}
		}
		n, isOwn := float64(s.Value[0]), inTelemetry(stack)
		inHost := len(stack) > 0 && hosts[stack[0].Function] != ""
		if inHost {
			if isOwn, err = onTelemetryLine(stack[0]); err != nil {
				return nil, err
			}
		}
		if all += n; isOwn {
			own += n
		} else if inHost {
			hosted += n
		}
	}

	before := telemetryAllocations()
	rate := runtime.MemProfileRate
	runtime.MemProfileRate = 1
	t := newTrial(b)
	_, err = measureThroughput(ctx, e, t, consume, 0)
	runtime.MemProfileRate = rate
	return sample{
		cpuShare: 100 * own / all, hostShare: 100 * (own + hosted) / all, cpuSamples: all,
		ownAllocations: float64(telemetryAllocations()-before) / float64(t.total()),
	}, err
}

// inTelemetry takes a stack with its innermost frame first. The handler's call is not telemetry's, though a span surrounds it.
func inTelemetry(stack []runtime.Frame) bool {
	for _, f := range stack {
		switch {
		case f.Function == consumerPackage+"(*pool).call":
			return false
		case strings.HasPrefix(f.Function, "go.opentelemetry.io/"), strings.Contains(f.Function, "lastcall/internal/telemetry."),
			strings.HasSuffix(f.File, "/consumer/trace.go"),
			// A commit's request runs inside its observer, with or without a provider.
			strings.HasSuffix(f.File, "/consumer/telemetry.go") && !strings.HasSuffix(f.Function, ".commit"):
			return true
		}
	}
	return false
}

// telemetryAllocations counts those that the heap profile has recorded so far.
func telemetryAllocations() (n int64) {
	runtime.GC() // which publishes the profile
	size, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, 2*size+100)
	size, _ = runtime.MemProfile(records, true)
	for _, r := range records[:size] {
		var stack []runtime.Frame
		for frames, more := runtime.CallersFrames(r.Stack()), true; more; {
			var f runtime.Frame
			f, more = frames.Next()
			stack = append(stack, f)
		}
		if inTelemetry(stack) {
			n += r.AllocObjects
		}
	}
	return n
}
