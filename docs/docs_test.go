// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files[path] = string(text)
		}
	}
	return files
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Each Go block is an excerpt of an example, so it compiles whenever they do.
func TestGoBlocksComeFromTheExamples(t *testing.T) {
	var examples strings.Builder
	for _, code := range read(t, "../examples/*/*.go", "../*/example_test.go", "../*/*/example_test.go") {
		examples.WriteString(squeeze(code))
	}
	block := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	for path, page := range read(t, "../*.md", "*.md") {
		for _, match := range block.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(examples.String(), squeeze(match[1])) {
				t.Errorf("%s: no example has this code:\n%s", path, match[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)[)#]`)
	for path, page := range read(t, "../*.md", "*.md") {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

// An operator searches the troubleshooting table for the words of a log line.
func TestQuotedSymptomsAreInTheCode(t *testing.T) {
	var code strings.Builder
	for path, text := range read(t, "../consumer/*.go", "../consumer/*/*.go", "../lifecycle/*.go", "../lock/*.go",
		"../outbox/*.go", "../scheduler/*.go", "../internal/sqldb/*.go") {
		if !strings.HasSuffix(path, "_test.go") {
			code.WriteString(text)
		}
	}
	table, _, _ := strings.Cut(read(t, "operations.md")["operations.md"], "## The commands")
	for _, match := range regexp.MustCompile(`"([^"]+)"`).FindAllStringSubmatch(table, -1) {
		if !strings.Contains(code.String(), match[1]) {
			t.Errorf("nothing logs or returns %s", match[0])
		}
	}
}
