// Package yamltext words the YAML parser's errors for people.
package yamltext

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lastcall/lastcall/internal/safetext"
)

// Explain restates the error from parsing text, with its likely cause. It quotes no value, since any may be a secret.
func Explain(err error, text []byte) string { return explain(err) + likelyCause(text) }

var (
	wrongType = regexp.MustCompile(`(?s)cannot unmarshal .*`)
	duplicate = regexp.MustCompile(`(?s)mapping key .* already defined`)
	// quotation finds the library's other messages that go on to quote the input.
	quotation = regexp.MustCompile(`(?s)(unknown anchor|anchor|cannot decode|invalid map key|runtime error)[ :].*`)
)

// explain restates a parser's error without the values that it quotes.
func explain(err error) string {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = wrong.Errors[0]
	}
	text = duplicate.ReplaceAllString(text, "this key is already defined")
	text = wrongType.ReplaceAllString(text, "the value has the wrong type for its field")
	return safetext.Error(errors.New(quotation.ReplaceAllString(text, "invalid YAML ($1)")), 1024)
}

var causes = []struct {
	sign *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`\x00`), "has a NUL byte: save the file as UTF-8"},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`\n *\t`), "is indented with a tab: use spaces"},
	{regexp.MustCompile(`\x{a0}`), "has a no-break space: use plain spaces"},
	{regexp.MustCompile(`(?m)^[^#\n]*: +[\[{](?:[^"'\n]*[ ,])?\$\{`), "has ${...} inside brackets: put it in quotes"},
	{regexp.MustCompile(`(?m)^[^#\n:]*: +[*@%]`), "has a value that starts with *, @ or %: put it in quotes"},
	{regexp.MustCompile(`\{\{`), "looks like a template: render it first, as with helm template"},
}

// likelyCause names a common reason why text is not YAML, or returns "".
func likelyCause(text []byte) string {
	for _, cause := range causes {
		if at := cause.sign.FindIndex(text); at != nil {
			return fmt.Sprintf(" (line %d %s)", 1+bytes.Count(text[:at[1]], []byte("\n")), cause.hint)
		}
	}
	return ""
}
