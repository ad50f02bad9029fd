package manifest

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScript bounds the recursion of the shell parser.
const maxScript = 64 << 10

// unwrap drops the launchers that only run the rest of argv.
func unwrap(argv []string) []string {
	launchers := []string{"exec", "env", "busybox", "tini", "tini-static", "dumb-init"}
	for len(argv) > 0 && slices.Contains(launchers, path.Base(argv[0])) {
		argv = argv[1:]
		for len(argv) > 0 && (strings.HasPrefix(argv[0], "-") || strings.Contains(argv[0], "=")) {
			argv = argv[1:]
		}
	}
	return argv
}

// shellScript reports whether argv is a shell with -c. The script is nil if it cannot be parsed.
func shellScript(argv []string) (script *syntax.File, isShell bool) {
	if len(argv) == 0 || !slices.Contains([]string{"sh", "bash", "ash", "dash", "ksh", "zsh"}, path.Base(argv[0])) {
		return nil, false
	}
	for i := 1; i < len(argv); i++ {
		switch arg := argv[i]; {
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-"):
			isShell = isShell || strings.Contains(arg, "c")
			if strings.Contains(arg, "o") {
				i++ // the option's name, as in -o pipefail
			}
		case !isShell || len(arg) > maxScript:
			return nil, isShell
		default:
			script, err := syntax.NewParser().Parse(strings.NewReader(arg), "")
			if err != nil {
				return nil, true
			}
			return script, true
		}
	}
	return nil, isShell
}

// words returns a command's arguments without their quotes, and with "$" for each expansion.
func words(call *syntax.CallExpr) []string {
	var argv []string
	for _, word := range call.Args {
		argv = append(argv, literal(word.Parts))
	}
	return argv
}

func literal(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(literal(part.Parts))
		default:
			text.WriteString("$")
		}
	}
	return text.String()
}
