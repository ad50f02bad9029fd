package skew

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestProgramsClockIsOffByTheSkew(t *testing.T) {
	program := filepath.Join(t.TempDir(), "now")
	if err := Build(t.Context(), program, "./testdata/now"); err != nil {
		t.Fatal(err)
	}
	for _, d := range []time.Duration{-time.Hour, 0, 90*time.Second + 500*time.Millisecond} {
		cmd := exec.Command(program)
		cmd.Env = append(os.Environ(), Env(d))
		before := time.Now()
		out, err := cmd.Output()
		after := time.Now()
		if err != nil {
			t.Fatal(err)
		}
		told, err := time.Parse(time.RFC3339Nano, string(out))
		if err != nil || told.Before(before.Add(d)) || told.After(after.Add(d)) {
			t.Errorf("with a skew of %v, the program said %s at %v (%v)", d, out, before, err)
		}
	}
}
