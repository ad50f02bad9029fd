package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/lastcall/lastcall/internal/safetext"
)

// Mistakes is all that is wrong with a file, in the order of its lines. Its text
// is safe for a terminal, and has no secrets.
type Mistakes []Mistake

// Mistake is one thing that is wrong.
type Mistake struct {
	File string `json:"file"`
	// Line is that of the field or, if the file lacks it, of the nearest section.
	Line int `json:"line"`
	// Field is a path such as topics.orders.retry.backoff, or "" for the file as a whole.
	Field   string `json:"field"`
	Problem string `json:"problem"`
}

// Error has a line for each mistake.
func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, e := range m {
		if e.Field != "" {
			e.Field += ": "
		}
		lines[i] = fmt.Sprintf("%s:%d: %s%s", e.File, e.Line, e.Field, e.Problem)
	}
	return strings.Join(lines, "\n")
}

// inOrder also drops repeats, which come from a default that several topics inherit.
func (m Mistakes) inOrder() Mistakes {
	slices.SortFunc(m, func(a, b Mistake) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Problem, b.Problem))
	})
	return slices.Compact(m)
}

func (l *loader) report(line int, at path, format string, args ...any) {
	printable := func(text string) string { return safetext.Error(errors.New(text), 1024) }
	l.mistakes = append(l.mistakes, Mistake{printable(l.file), max(line, 1), printable(at.String()), printable(fmt.Sprintf(format, args...))})
}

// refuse reports a value that cannot be read. What its absence then causes is not reported.
func (l *loader) refuse(at path, format string, args ...any) {
	_, p := l.locate(at)
	l.report(p.line, at, format, args...)
	p.refused = true
	if parent := l.places[at.parent().String()]; parent != nil {
		parent.incomplete = true
	}
}

// suggest asks about the candidate nearest to name, or returns "" if none is near.
func suggest(name string, candidates []string) string {
	name = fold(name[:min(len(name), 256)])
	best, limit := "", max(2, len(name)/3)+1
	for _, candidate := range candidates {
		folded := fold(candidate[:min(len(candidate), 256)])
		distance := levenshtein.ComputeDistance(name, folded)
		if len(name) > 3 && strings.Contains(folded, name) || len(folded) > 3 && strings.Contains(name, folded) {
			distance = min(distance, 2)
		}
		if distance < limit {
			best, limit = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
