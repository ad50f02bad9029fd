package manifest

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/lastcall/lastcall/internal/safetext"
)

// Report is the outcome of [Check]. All its text is safe for a terminal.
type Report struct {
	// Faults counts the findings that should fail a build.
	Faults int `json:"faults"`
	// Warnings counts those that depend on something outside the manifest.
	Warnings  int      `json:"warnings"`
	Workloads []result `json:"workloads,omitempty"`
}

type result struct {
	File      string    `json:"file"`
	Line      int       `json:"line"`
	Kind      string    `json:"kind"`
	Name      string    `json:"name"`
	Container string    `json:"container"`
	Findings  []finding `json:"findings"`
}

type finding struct {
	Severity severity `json:"severity"`
	Rule     string   `json:"rule"`
	Line     int      `json:"line"`
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix"`
}

type severity string

const (
	fault   severity = "fault"
	warning severity = "warning"
)

func (r *Report) add(w result) {
	r.Workloads = append(r.Workloads, w)
	for _, f := range w.Findings {
		if f.Severity == fault {
			r.Faults++
		} else {
			r.Warnings++
		}
	}
}

// WriteText lists each workload that was judged, its findings, and the totals.
func (r Report) WriteText(out io.Writer) error {
	var text strings.Builder
	for _, w := range r.Workloads {
		fmt.Fprintf(&text, "%s %s, container %s", w.Kind, w.Name, w.Container)
		if len(w.Findings) == 0 {
			text.WriteString(": ok")
		}
		text.WriteString("\n")
		for _, f := range w.Findings {
			fmt.Fprintf(&text, "  %s:%d: %s (%s): %s\n    fix: %s\n", w.File, f.Line, f.Severity, f.Rule, f.Problem, f.Fix)
		}
	}
	_, err := fmt.Fprintf(out, "%sworkloads %d  faults %d  warnings %d\n", &text, len(r.Workloads), r.Faults, r.Warnings)
	return err
}

// printable makes text from outside into one bounded line with no control characters.
func printable(text string) string { return safetext.Error(errors.New(text), 1024) }
