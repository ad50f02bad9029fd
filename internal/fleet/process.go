package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/safetext"
	"github.com/lastcall/lastcall/lifecycle"
)

// logLines is how much of a failed worker's log its error quotes. It holds a race report.
const logLines = 80

// Command describes a worker: a program that calls [Serve], unless it is Plain.
type Command struct {
	// Name identifies the worker in errors.
	Name string
	Path string
	Args []string
	// Env adds KEY=value pairs to the parent's environment.
	Env []string
	// Plain is for any other program. Both its streams are its log, and it is never
	// ready and has no report: only its exit status makes an error.
	Plain bool
	// Log, if set, is given each line of the log after the worker's name. Workers write to it concurrently.
	Log io.Writer
}

// Signal is a signal for a worker. On Windows, Term is sent as a request on the
// lifeline, and Stop and Cont fail.
type Signal int

// SIGTERM, SIGKILL, SIGSTOP and SIGCONT.
const (
	Term Signal = iota
	Kill
	Stop
	Cont
)

// Exit is how a worker ended.
type Exit struct {
	// At is when the parent saw the process end.
	At time.Time
	// Report is nil if the worker did not live to send it.
	Report *lifecycle.Report
	// Err is nil if the worker reported its stop and exited with status 0.
	// Otherwise it quotes the end of the worker's log, made safe for a terminal.
	Err error
}

// Process is one worker. It is safe for concurrent use.
type Process struct {
	Name string
	PID  int

	cmd      *exec.Cmd
	lifeline io.Writer
	output   io.Closer
	ready    chan struct{}
	exited   chan struct{}
	exit     Exit // set before exited is closed
}

func start(c Command, record *os.File) (*Process, error) {
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdout = record
	cmd.SysProcAttr = ownProcessGroup()
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if c.Plain {
		cmd.Stdout = cmd.Stderr
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{
		Name: c.Name, PID: cmd.Process.Pid, cmd: cmd, lifeline: lifeline, output: stderr,
		ready: make(chan struct{}), exited: make(chan struct{}),
	}
	go p.follow(c, bufio.NewReader(stderr))
	return p, nil
}

// follow reads the worker's notices and log until it exits.
func (p *Process) follow(c Command, stderr *bufio.Reader) {
	defer close(p.exited)
	markReady := sync.OnceFunc(func() { close(p.ready) })
	var log []string
	for more := true; more; {
		line, err := stderr.ReadString('\n')
		more = err == nil
		var n notice
		switch text, isNotice := strings.CutPrefix(line, noticePrefix); {
		case c.Plain || !isNotice || json.Unmarshal([]byte(text), &n) != nil:
			log = append(log[max(0, len(log)-logLines):], line)
			if c.Log != nil && line != "" {
				fmt.Fprintf(c.Log, "%s  %s\n", p.Name, printable(line))
			}
		case n.Ready:
			markReady()
		default:
			p.exit.Report = n.Report
		}
	}
	err := p.cmd.Wait()
	p.exit.At = time.Now()
	if unreported := !c.Plain && p.exit.Report == nil; err != nil || unreported {
		how := fmt.Sprintf("%s: %v", p.Name, p.cmd.ProcessState)
		if unreported {
			how += ", with no stop report"
		}
		for i, line := range log {
			log[i] = printable(line)
		}
		p.exit.Err = errors.New(strings.TrimSpace(how + "\n" + strings.Join(log, "\n")))
	}
}

func printable(line string) string {
	const longest = 2000
	return safetext.Error(errors.New(strings.TrimRight(line, "\r\n")), longest)
}

// Ready waits until the worker says that it is ready. It fails if the worker exits first.
func (p *Process) Ready(ctx context.Context) error {
	select {
	case <-p.ready:
		return nil
	case <-p.exited:
	case <-ctx.Done():
	}
	select {
	case <-p.ready:
		return nil
	default:
	}
	switch exit, exited := p.Exited(); {
	case !exited:
		return fmt.Errorf("waiting for %s to be ready: %w", p.Name, context.Cause(ctx))
	case exit.Err != nil:
		return fmt.Errorf("a worker failed to start: %w", exit.Err)
	}
	return fmt.Errorf("%s stopped before it was ready", p.Name)
}

// Signal sends s and does not wait for its effect.
func (p *Process) Signal(s Signal) error {
	if err := p.signal(s); err != nil {
		return fmt.Errorf("signalling %s: %w", p.Name, err)
	}
	if s == Kill { // a descendant that outlives it could hold the log open for ever
		time.AfterFunc(time.Second, func() { _ = p.output.Close() })
	}
	return nil
}

// Wait waits for the worker to exit. It fails only if ctx ends first; the
// worker's own failure is in [Exit.Err].
func (p *Process) Wait(ctx context.Context) (Exit, error) {
	select {
	case <-p.exited:
	case <-ctx.Done():
	}
	if exit, exited := p.Exited(); exited {
		return exit, nil
	}
	return Exit{}, fmt.Errorf("waiting for %s to exit: %w", p.Name, context.Cause(ctx))
}

// Exited is [Process.Wait] without the wait.
func (p *Process) Exited() (exit Exit, exited bool) {
	select {
	case <-p.exited:
		return p.exit, true
	default:
		return Exit{}, false
	}
}
