//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// asProgram makes the test binary act as lastcall. Its workers inherit it.
const asProgram = "LASTCALL_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == asWorker {
		drilledWorker(os.Args[2], os.Args[3:])
		return
	}
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run is a demo or a drill in a process group and a temporary directory of its own.
type run struct {
	cmd            *exec.Cmd
	tmp            string
	lines          *bufio.Scanner
	stdout, stderr bytes.Buffer
}

func startDemo(t *testing.T, args ...string) *run {
	t.Helper()
	return startInGroup(t, append([]string{"demo"}, args...)...)
}

func startInGroup(t *testing.T, args ...string) *run {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &run{cmd: exec.CommandContext(ctx, self, args...), tmp: t.TempDir()}
	r.cmd.Env = append(os.Environ(), asProgram+"=1", "TMPDIR="+r.tmp, "GORACE=atexit_sleep_ms=0")
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.cmd.Stderr = &r.stderr
	stdout, err := r.cmd.StdoutPipe()
	must(t, err)
	r.lines = bufio.NewScanner(io.TeeReader(stdout, &r.stdout))
	must(t, r.cmd.Start())
	return r
}

func (r *run) String() string { return r.stdout.String() + r.stderr.String() }

func (r *run) awaitLoad(t *testing.T) {
	t.Helper()
	for r.lines.Scan() {
		if strings.HasSuffix(r.lines.Text(), " handled") {
			return
		}
	}
	t.Fatalf("the demo ended (%v) before its load began:\n%v", r.cmd.Wait(), r)
}

// wait returns the last line of output, and how the demo exited.
func (r *run) wait() (last string, err error) {
	for r.lines.Scan() {
		last = r.lines.Text()
	}
	return last, r.cmd.Wait()
}

func (r *run) checkNothingLeft(t *testing.T) {
	t.Helper()
	r.checkNoWorkerLeft(t, 0)
	if files, err := os.ReadDir(r.tmp); err != nil || len(files) > 0 {
		t.Errorf("temporary files: %v, error %v", files, err)
	}
}

// checkNoWorkerLeft gives the workers that the output names the given time to be gone.
func (r *run) checkNoWorkerLeft(t *testing.T, within time.Duration) {
	t.Helper()
	workers := regexp.MustCompile(`\(pid (\d+)\)`).FindAllStringSubmatch(r.stdout.String(), -1)
	if len(workers) < 3 {
		t.Fatalf("the output names %d workers:\n%v", len(workers), r)
	}
	deadline := time.Now().Add(within)
	for _, match := range workers {
		pid, err := strconv.Atoi(match[1])
		must(t, err)
		for alive(pid) && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		if alive(pid) {
			t.Errorf("worker %d is still running", pid)
		}
	}
}

// alive counts a zombie as dead, since a container's init may never reap an orphan.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return !bytes.Contains(stat, []byte(") Z ")) && !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

func TestDemoRestartsEveryWorkerWithAPerfectTally(t *testing.T) {
	r := startDemo(t)
	last, err := r.wait()
	if err != nil || r.stderr.Len() > 0 {
		t.Fatalf("the demo failed: %v\n%v", err, r)
	}
	if !regexp.MustCompile(`^sent [1-9]\d+  lost 0  repeated 0  out-of-order 0  ticks-doubled 0  ticks-missed 0$`).MatchString(last) {
		t.Errorf("the last line is %q", last)
	}
	timeline := regexp.MustCompile(`stopped cleanly.*\n +pause .*\n +drain .* finished\n +settle .* handed over\n +commit .* accepted\n +leave .*\n +executors .*\n +release .*\n +close `)
	if n := len(timeline.FindAllString(r.String(), -1)); n != 3 {
		t.Errorf("%d timelines, want 3:\n%v", n, r)
	}
	r.checkNothingLeft(t)
}

func TestKilledWorkersRepeatDeliveriesButNoEffect(t *testing.T) {
	r := startDemo(t, "--kill")
	last, err := r.wait()
	if err != nil || !regexp.MustCompile(`^sent [1-9]\d+  lost 0  repeated [1-9]\d*  out-of-order 0  ticks-doubled 0  ticks-missed 0  applied-twice 0$`).MatchString(last) {
		t.Fatalf("the demo failed: %v\n%v", err, r)
	}
	r.checkNothingLeft(t)
}

func TestCtrlCLeavesNothingBehind(t *testing.T) {
	r := startDemo(t)
	r.awaitLoad(t)
	must(t, syscall.Kill(-r.cmd.Process.Pid, syscall.SIGINT)) // to the group, as a terminal does
	if _, err := r.wait(); err == nil || !strings.Contains(r.stderr.String(), "interrupt") || strings.Contains(r.String(), "lost") {
		t.Errorf("want a failure that names the interrupt, and no tally; got %v:\n%v", err, r)
	}
	r.checkNothingLeft(t)
}

func TestKilledDemoLeavesNoProcessBehind(t *testing.T) {
	r := startDemo(t)
	r.awaitLoad(t)
	must(t, r.cmd.Process.Kill())
	if _, err := r.wait(); err == nil {
		t.Fatal("the demo outlived its kill")
	}
	r.checkNoWorkerLeft(t, 10*time.Second)
}

func TestWrongAddressGivesOneErrorThatNamesIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	for _, addr := range []string{listener.Addr().String(), "no-port"} {
		for _, flag := range []string{"--kafka", "--rocketmq"} {
			r := startDemo(t, flag, addr)
			_, err := r.wait()
			if got := r.stderr.String(); err == nil || r.stdout.Len() > 0 || strings.Count(got, "\n") != 1 || !strings.Contains(got, addr) {
				t.Errorf("%s %s: %v:\n%v", flag, addr, err, r)
			}
		}
	}
}

func TestTwoBrokersAreRefused(t *testing.T) {
	r := startDemo(t, "--kafka", "no-port", "--rocketmq", "no-port")
	if _, err := r.wait(); err == nil || !strings.Contains(r.stderr.String(), "--kafka and --rocketmq") {
		t.Errorf("got %v:\n%v", err, r)
	}
}

func TestWrongDSNGivesAnErrorWithoutItsPassword(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	closed := listener.Addr().String()
	for _, dsn := range []string{"mysql://u:s3cret@" + closed + "/db", "postgres://u:s3cret@" + closed + "/db", "u:s3cret@tcp(" + closed + ")/db"} {
		r := startDemo(t, "--db", dsn)
		_, err := r.wait()
		if got := r.String(); err == nil || !strings.Contains(got, "database: ") || strings.Contains(got, "s3cret") {
			t.Errorf("--db %s: %v:\n%v", dsn, err, r)
		}
	}
}
