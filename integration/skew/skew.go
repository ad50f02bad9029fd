// Package skew builds programs whose wall clock is off by a chosen amount.
//
// Go reads the clock without libc, so libfaketime has no effect on it. Instead
// the program is built with an overlay of package time. Its monotonic clock,
// and so its timers, stay true, as on a machine whose clock is set wrongly.
package skew

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const variable = "LASTCALL_CLOCK_SKEW"

// Env returns the KEY=value pair that puts the clock of a program from [Build]
// ahead by d, or behind if d is negative. Without it the clock is true.
func Env(d time.Duration) string { return variable + "=" + d.String() }

// Build compiles the main package pkg to the file program, without the race
// detector. The first build is slow, since most packages import time.
// It needs an installed toolchain: go refuses to overlay one in the module cache.
func Build(ctx context.Context, program, pkg string) error {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("skew: finding GOROOT: %w", err)
	}
	dir, err := os.MkdirTemp("", "lastcall-skew-")
	if err != nil {
		return fmt.Errorf("skew: %w", err)
	}
	defer os.RemoveAll(dir)
	overlay, err := writeOverlay(dir, filepath.Join(strings.TrimSpace(string(root)), "src", "time", "time.go"))
	if err != nil {
		return fmt.Errorf("skew: %w", err)
	}
	if out, err := exec.CommandContext(ctx, "go", "build", "-race=false", "-overlay", overlay, "-o", program, pkg).CombinedOutput(); err != nil {
		return fmt.Errorf("skew: building %s: %w\n%s", pkg, err, out)
	}
	return nil
}

const (
	nowStart = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	addSkew  = "\twall := sec*1e9 + int64(nsec) + int64(clockSkew)\n\tsec, nsec = wall/1e9, int32(wall%1e9)\n"
	readSkew = `
var clockSkew = func() Duration {
	text, _ := syscall.Getenv("` + variable + `")
	d, _ := ParseDuration(text)
	return d
}()
`
)

// writeOverlay puts a skewed copy of the original in dir, and returns the file for go build's -overlay.
func writeOverlay(dir, original string) (string, error) {
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	text := string(source)
	if !strings.Contains(text, nowStart) {
		return "", errors.New("time.Now has changed in this version of Go; update the patch")
	}
	text = strings.Replace(text, nowStart, nowStart+addSkew, 1)
	text = strings.Replace(text, "\nimport (\n", "\nimport (\n\t\"syscall\"\n", 1) + readSkew

	patched, overlay := filepath.Join(dir, "time.go"), filepath.Join(dir, "overlay.json")
	config, err := json.Marshal(map[string]any{"Replace": map[string]string{original: patched}})
	return overlay, errors.Join(err, os.WriteFile(patched, []byte(text), 0o600), os.WriteFile(overlay, config, 0o600))
}
