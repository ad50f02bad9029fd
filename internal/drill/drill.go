// Package drill is the worker's side of "lastcall drill". It reads the one
// variable that puts a process in a drill, and writes the run log. The library
// asks [Current] wherever it would otherwise touch production.
package drill

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lastcall/lastcall/internal/wait"
)

// Variable holds a [Plan], as JSON.
const Variable = "LASTCALL_DRILL"

// The values of [Plan.System].
const (
	Kafka    = "Kafka"
	RocketMQ = "RocketMQ"
)

// Plan is what a drill tells one worker.
type Plan struct {
	// Name is unique to the drill, and begins every throw-away name.
	Name   string
	Worker string
	// System and Addrs are the drill's broker.
	System string
	Addrs  []string
	// Dir holds the run log.
	Dir string
}

// Group returns the throw-away group that stands in for one of the worker's.
func (p Plan) Group(group string) string { return p.Name + "-" + digest(group) }

// Topic returns the throw-away topic that stands in for one that the group consumes.
func (p Plan) Topic(group, topic string) string { return p.Group(group) + "-" + digest(topic) }

// digest is short, and legal in a name on any broker.
func digest(name string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(name))) }

// Drill is this process's part in a drill.
type Drill struct {
	Plan
	entries, notices *os.File
	stop             chan struct{}
}

// It is read before main, so that the drill learns at once that the program has the library.
var current = join(os.Getenv(Variable))

// Current returns nil outside a drill.
func Current() *Drill { return current }

func join(text string) *Drill {
	if text == "" {
		return nil
	}
	d := &Drill{stop: make(chan struct{})}
	if json.Unmarshal([]byte(text), &d.Plan) != nil || d.Name == "" || d.Worker == "" || d.Dir == "" || len(d.Addrs) == 0 {
		exitOn(fmt.Errorf("only %q may set it; unset it", "lastcall drill"))
	}
	d.entries, d.notices = openLog(d.EntriesPath()), openLog(d.noticesPath())
	slog.Warn("THIS PROCESS IS IN A DRILL: it consumes throw-away topics, publishes nothing and runs no jobs", "variable", Variable, "drill", d.Name)
	// A wrapper may have put something else in place of the drill's pipe.
	if stdin, err := os.Stdin.Stat(); err == nil && stdin.Mode()&os.ModeNamedPipe != 0 {
		go WatchLifeline(func() { close(d.stop) })
	}
	return d
}

// exitOn ends a process that cannot keep to its drill, since going on as usual would consume production's messages.
func exitOn(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "lastcall: %s: %v\n", Variable, err)
		os.Exit(1)
	}
}

// WatchLifeline takes the first standard input as a request to stop, and its end
// as the parent's death. It then ends the process: nobody is left to read a report.
func WatchLifeline(stop func()) {
	for {
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			os.Exit(1)
		}
		stop()
		stop = func() {}
	}
}

// StopAsked stands in for SIGTERM on Windows. Outside a drill it is nil.
func StopAsked() <-chan struct{} {
	if current == nil {
		return nil
	}
	return current.stop
}

// ListenAddr returns addr, but in a drill a free port on the loopback address: the replicas share a machine.
func ListenAddr(addr string) string {
	if current == nil {
		return addr
	}
	return "127.0.0.1:0"
}

// Suspends reports, and logs, that a component must not run because it would take production's
// work. One that has the drill's own name in its name cannot.
func Suspends(component string, logger *slog.Logger) bool {
	if current == nil || strings.Contains(component, current.Name) {
		return false
	}
	logger.Warn("not running in a drill", "component", component)
	return true
}

// Redirect replaces an adapter's addresses with the drill's. It reports whether they name the same
// cluster: only then may the adapter keep its credentials. It fails if the drill's broker is of another system.
func (d *Drill) Redirect(system string, addrs *[]string) (same bool, err error) {
	same = slices.ContainsFunc(*addrs, func(addr string) bool { return slices.Contains(d.Addrs, addr) })
	*addrs = d.Addrs
	if system != d.System {
		return false, fmt.Errorf("this worker consumes from %s, but the drill's broker is %s; give the drill --%s HOST:PORT", system, d.System, strings.ToLower(system))
	}
	return same, nil
}

// MarkCreated is called by the drill once a throw-away topic exists.
func (p Plan) MarkCreated(topic string) error {
	return os.WriteFile(filepath.Join(p.Dir, topic), nil, 0o600)
}

// AwaitCreated waits for that.
func (d *Drill) AwaitCreated(ctx context.Context, topic string) error {
	for {
		if _, err := os.Stat(filepath.Join(d.Dir, topic)); err == nil {
			return nil
		}
		if !wait.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("waiting for the drill to create its topics: %w", context.Cause(ctx))
		}
	}
}
