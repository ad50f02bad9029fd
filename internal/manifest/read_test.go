package manifest

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
)

var faulty = sample{spec: "replicas: 4", pod: "terminationGracePeriodSeconds: 5", container: "command: [sh, -c, 'a; b']"}.String()

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestEveryWayOfSavingGivesTheSameReport(t *testing.T) {
	report, want := check(t, faulty, Worker{})
	if report.Faults != 3 {
		t.Fatal(want)
	}
	crlf := strings.ReplaceAll(faulty, "\n", "\r\n")
	for name, text := range map[string]string{
		"BOM":       "\ufeff" + faulty,
		"CRLF":      crlf,
		"UTF-16 LE": inUTF16(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16 BE": inUTF16(binary.BigEndian, "\ufeff"+faulty),
		"spaces":    strings.NewReplacer("\n", " \t\n", ": ", " :  ").Replace(faulty),
		"comments":  strings.ReplaceAll(faulty, "\n", " # replicas: 1\n"),
		"joined":    faulty + "\ufeff---\n# empty\n---\nkind: Service\nspec: {replicas: x}\n",
	} {
		if _, got := check(t, text, Worker{}); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestListsAnchorsAndHooks(t *testing.T) {
	report, out := check(t, `kind: List
items:
- {kind: Pod, metadata: {name: a}, spec: &pod {terminationGracePeriodSeconds: 5, containers: [{name: c}]}}
- {kind: Pod, metadata: {name: b}, spec: {<<: *pod, terminationGracePeriodSeconds: 30}}
- {kind: Pod, metadata: {name: c}, spec: *pod}
- {kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}, spec: *pod}
---
{"kind": "PodList", "items": [{"metadata": {"name": "d"}, "spec": {"containers": [{"name": "c"}]}}]}
`, Worker{})
	var got []string
	for _, w := range report.Workloads {
		got = append(got, fmt.Sprint(w.Name, len(w.Findings)))
	}
	if strings.Join(got, " ") != "a1 b0 c1 d0" {
		t.Error(out)
	}
}

func TestUnreadableInputNamesTheCauseButNoValue(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct{ text, want string }{
		{sample{container: "command: s3cret"}.String(), "line 11: the value has the wrong type"},
		{sample{container: "env: [{value: *s3cret}]"}.String(), "unknown anchor"},
		{sample{container: "args: [!!int s3cret]"}.String(), "cannot decode"},
		{sample{pod: "terminationGracePeriodSeconds: 45s"}.String(), "line 7: want a whole number"},
		{sample{pod: "terminationGracePeriodSeconds: 4.5"}.String(), "line 7: want a whole number"},
		{sample{spec: "\u00a0replicas: 4"}.String(), "line 4: a key has a no-break"},
		{sample{spec: "replicas: {{ .Values.n }}"}.String(), "line 4 looks like a template"},
		{faulty + faulty, "line 13: this key is already defined"},
		{"kind: Pod\nspec:\n\tcontainers: []", "line 3 is indented with a tab"},
		{"kind: Deployment", "has no containers"},
		{inUTF16(binary.LittleEndian, faulty), "save the file as UTF-8"},
		{"kind: deployment", "must be spelt Deployment"},
		{"```yaml\n" + faulty, "line 1 is a Markdown fence"},
		{"[" + strings.Repeat("a,", maxNodes), "too complex"},
		{bomb, "too complex"},
		{"&a {kind: List, items: [*a]}", "too complex"},
		{strings.Repeat("a: 1\n", 5000), "too complex"},
		{strings.Repeat("#", maxBytes+1), "16 MiB"},
	} {
		_, err := Read("f", strings.NewReader(c.text))
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "s3cret") {
			t.Errorf("want %q, got %s", c.want, got)
		}
	}
}

func TestFindingsQuoteNoCommand(t *testing.T) {
	report, out := check(t, sample{container: `<<: {command: [sh, -c, 'P=s3cret; app'], env: [{name: P, value: s3cret}],
          lifecycle: {preStop: {exec: {command: [stop, s3cret]}}}, livenessProbe: {httpGet: {path: /s3cret/health, port: s3cret}}}`}.String(), Worker{})
	if report.Faults != 3 || strings.Contains(out, "s3cret") {
		t.Error(out)
	}
}

func FuzzOutputIsPrintable(f *testing.F) {
	f.Add(faulty)
	f.Add(`{kind: Pod, metadata: {name: "\e[2J\u202e"}, spec: {containers: [{name: "\x9b", lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 1m && a"]}}}}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var out string
		if workloads, err := Read("f", strings.NewReader(text)); err != nil {
			out = err.Error()
		} else if len(workloads) > 0 {
			_, out = check(t, text, Worker{})
		}
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q", out)
		}
	})
}
