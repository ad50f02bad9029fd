// Package servers starts real Kafka, RocketMQ, PostgreSQL, MariaDB and Redis servers in
// containers, for tests and benchmarks.
//
// Each server runs on its official image unless LASTCALL_TEST_IMAGE names one
// image for all of them, as scripts/with-engine does where there is no
// registry. The package brings its own entrypoints and configuration, so both
// kinds of image take the same path.
//
// Servers listen on the loopback address, so the Docker engine must be local.
// A Start function returns once its server is ready; its context bounds only
// the start. [Main] shares servers among a package's tests.
package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
)

const (
	host = "127.0.0.1"
	user = "lastcall"

	// A busy machine can take a minute to start a broker.
	readyTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
	probeTimeout = 5 * time.Second
	pollInterval = 100 * time.Millisecond
)

// FullSize reports whether LASTCALL_FULL=1 asks for acceptance tests at their
// full size. They run small by default.
func FullSize() bool { return os.Getenv("LASTCALL_FULL") == "1" }

// spec describes how to run a server.
type spec struct {
	name  string
	image string // The official image.
	user  string // Empty for the image's own.
	// script runs in sh at every start, so it must keep existing data. It must
	// exec the server, which then gets the signal to stop.
	script     string
	stopSignal string            // Empty for SIGTERM.
	files      map[string]string // Content by path.
	// ports have the same number inside and outside the container: a broker
	// tells clients its address, and a restart would change a random mapping.
	ports []int
	ready func(context.Context) error
}

// server is a started spec.
type server struct {
	spec
	ctr *testcontainers.DockerContainer
}

func start(ctx context.Context, sp spec) (*server, error) {
	var exposed []string
	bindings := network.PortMap{}
	for _, p := range sp.ports {
		port := strconv.Itoa(p)
		exposed = append(exposed, port+"/tcp")
		bindings[network.MustParsePort(port+"/tcp")] = []network.PortBinding{
			{HostIP: netip.MustParseAddr(host), HostPort: port},
		}
	}
	var files []testcontainers.ContainerFile
	for path, content := range sp.files {
		files = append(files, testcontainers.ContainerFile{
			Reader: strings.NewReader(content), ContainerFilePath: path, FileMode: 0o644,
		})
	}

	ctr, err := testcontainers.Run(ctx, cmp.Or(os.Getenv("LASTCALL_TEST_IMAGE"), sp.image),
		testcontainers.WithEntrypoint("sh", "-ec", sp.script),
		testcontainers.WithEnv(javaOptions()),
		testcontainers.WithFiles(files...),
		testcontainers.WithExposedPorts(exposed...),
		testcontainers.WithConfigModifier(func(c *container.Config) {
			c.User = sp.user
			c.StopSignal = cmp.Or(sp.stopSignal, "SIGTERM")
		}),
		testcontainers.WithHostConfigModifier(func(c *container.HostConfig) {
			c.PortBindings = bindings
			c.ShmSize = 1 << 30 // PostgreSQL cannot vacuum a large table in the default 64 MB.
		}),
	)
	s := &server{spec: sp, ctr: ctr}
	if err == nil {
		err = s.waitReady(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("servers: start %s: %w", sp.name, err), s.close())
	}
	return s, nil
}

// javaOptions keeps the optimising compiler for benchmarks. In a short test it would use more processor time than it saves.
func javaOptions() map[string]string {
	if !testing.Testing() {
		return nil
	}
	return map[string]string{"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
}

// waitReady gives up early if the server exits. Its error quotes the log.
func (s *server) waitReady(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := poll(ctx, func(ctx context.Context) error {
		if state, err := s.ctr.State(ctx); err == nil && !state.Running {
			cancel(fmt.Errorf("exited with status %d", state.ExitCode))
		}
		return s.ready(ctx)
	})
	if err != nil {
		return fmt.Errorf("%w; its log ends:\n%s", err, s.logTail())
	}
	return nil
}

func (s *server) logTail() string {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	r, err := s.ctr.Logs(ctx)
	if err != nil {
		return err.Error()
	}
	defer r.Close()
	log, _ := io.ReadAll(r) // Part of a log is better than none.
	return string(log[max(0, len(log)-4096):])
}

func (s *server) restart(ctx context.Context) error { return s.restartAround(ctx, func() {}) }

func (s *server) restartAround(ctx context.Context, whileDown func()) error {
	err := s.ctr.Stop(ctx, new(stopTimeout))
	if err == nil {
		whileDown()
		err = s.ctr.Start(ctx)
	}
	if err == nil {
		err = s.waitReady(ctx)
	}
	if err != nil {
		return fmt.Errorf("servers: restart %s: %w", s.name, err)
	}
	return nil
}

func (s *server) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := s.ctr.Terminate(ctx, testcontainers.StopTimeout(0)); err != nil {
		return fmt.Errorf("servers: close %s: %w", s.name, err)
	}
	return nil
}

// poll calls probe until it succeeds, ctx ends or readyTimeout passes.
func poll(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		probeCtx, cancelProbe := context.WithTimeout(ctx, probeTimeout)
		err := probe(probeCtx)
		cancelProbe()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last attempt: %w)", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
