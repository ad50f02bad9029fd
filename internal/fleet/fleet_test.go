//go:build unix

package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lastcall/lastcall/lifecycle"
)

const roleVariable = "FLEET_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		os.Exit(m.Run())
	}
	c := &component{role: role}
	app := lifecycle.New(lifecycle.Config{})
	app.Add(c)
	if err := Serve(app, c.started.Load); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// component records its role when it starts.
type component struct {
	role    string
	started atomic.Bool
}

func (c *component) Name() string { return c.role }

func (c *component) Start(context.Context, func(error)) error {
	if c.role == "broken" {
		return errors.New("no database")
	}
	defer c.started.Store(true)
	return Append(c.role)
}

func (c *component) Stop(lifecycle.Budget) (lifecycle.Summary, error) {
	return lifecycle.Summary{Finished: 7, Committed: true}, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFleet(t *testing.T) *Fleet[string] {
	t.Helper()
	f, err := New(func(line string) (string, error) { return line, nil })
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func startRole(t *testing.T, f *Fleet[string], role string) *Process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	p, err := f.Start(Command{Name: role, Path: self, Env: []string{roleVariable + "=" + role}})
	must(t, err)
	return p
}

func TestFrozenWorkerStopsAndReportsOnceThawed(t *testing.T) {
	p := startRole(t, newFleet(t), "a")
	must(t, p.Ready(t.Context()))
	must(t, p.Signal(Stop))
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(p.PID, &status, syscall.WUNTRACED, nil); err != nil || status.Exited() || status.Signaled() {
		t.Fatalf("the worker is not frozen: status %v, error %v", status, err)
	}
	must(t, p.Signal(Term))
	must(t, p.Signal(Cont))
	exit, err := p.Wait(t.Context())
	must(t, errors.Join(err, exit.Err))
	if r := exit.Report; r.Components[0].Finished != 7 || exit.At.Before(r.Began) {
		t.Errorf("exit at %v with report %+v", exit.At, r)
	}
}

func TestRecordSurvivesKillsAndTornWrites(t *testing.T) {
	f := newFleet(t)
	var want []string
	for _, role := range []string{"a", "b"} {
		p := startRole(t, f, role)
		must(t, p.Ready(t.Context()))
		must(t, p.Signal(Kill))
		exit, err := p.Wait(t.Context())
		must(t, err)
		if exit.Err == nil || exit.Report != nil {
			t.Errorf("a killed worker's exit is %+v", exit)
		}
		_, err = f.file.WriteString("\ncut sho")
		must(t, err)

		got, err := f.Record()
		must(t, err)
		if want = append(want, role); !slices.Equal(got, want) {
			t.Errorf("record is %q, want %q", got, want)
		}
	}
}

func TestFailedStartQuotesTheWorker(t *testing.T) {
	err := startRole(t, newFleet(t), "broken").Ready(t.Context())
	if err == nil || !strings.Contains(err.Error(), "no database") {
		t.Errorf("Ready returned %v", err)
	}
}
