// Package program builds the project's programs for tests that run them.
package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// Path names a built program.
type Path string

// Lastcall builds the command.
func Lastcall(ctx context.Context) (Path, error) { return Build(ctx, "cmd/lastcall") }

// Build makes the program in the root module's directory pkg. It has the
// race detector if the caller has, so that a race in a worker makes its stop unclean.
func Build(ctx context.Context, pkg string) (Path, error) {
	dir, err := os.MkdirTemp("", "lastcall-program-")
	if err != nil {
		return "", err
	}
	path := Path(filepath.Join(dir, filepath.Base(pkg)))
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	// The RocketMQ client has races of its own, so the detector leaves its code out.
	const exempt = "-gcflags=github.com/apache/rocketmq-client-go/v2/...=-race=false -l"
	build := exec.CommandContext(ctx, "go", "build", fmt.Sprint("-race=", race), exempt, "-ldflags=-w", "-o", string(path), "github.com/lastcall/lastcall/"+pkg)
	if out, err := build.CombinedOutput(); err != nil {
		return "", errors.Join(fmt.Errorf("building %s: %w\n%s", pkg, err, out), path.Close())
	}
	// The detector's pause at exit would give a group a rest after each stop.
	return path, os.Setenv("GORACE", "atexit_sleep_ms=0")
}

// Close removes the program.
func (p Path) Close() error { return os.RemoveAll(filepath.Dir(string(p))) }
