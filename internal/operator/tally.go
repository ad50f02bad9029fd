package operator

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Tally counts letters by error, in bounded memory. Errors that differ only in UUIDs and long numbers count as one.
type Tally struct {
	Total  int
	counts map[string]int
	// last saves the pattern's work for a run of one error.
	last struct{ text, kind string }
}

// ErrorCount is one line of a [Tally].
type ErrorCount struct {
	Count int    `json:"count"`
	Error string `json:"error"`
}

var identifier = regexp.MustCompile(`[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\d{4,}`)

// Add counts a letter.
func (t *Tally) Add(l *Letter) {
	const mostKinds, longest = 1000, 1024
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if l.Error != t.last.text {
		t.last.text, t.last.kind = l.Error, strings.Clone(identifier.ReplaceAllLiteralString(l.Error[:min(len(l.Error), longest)], "#"))
	}
	kind := t.last.kind
	if t.counts[kind] == 0 && len(t.counts) >= mostKinds {
		kind = "(other errors)"
	}
	t.counts[kind]++
	t.Total++
}

// Errors returns the counts, largest first.
func (t *Tally) Errors() []ErrorCount {
	all := []ErrorCount{}
	for kind, count := range t.counts {
		all = append(all, ErrorCount{count, kind})
	}
	slices.SortFunc(all, func(a, b ErrorCount) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Error, b.Error)) })
	return all
}
