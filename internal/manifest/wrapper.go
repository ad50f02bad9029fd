package manifest

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// wrapper checks that no shell stands between the kubelet's SIGTERM and the worker.
func (j *judge) wrapper(hook hook) {
	command, args := j.container.Command, j.container.Args
	argv := unwrap(slices.Concat(command.value, args.value))
	script, isShell := shellScript(argv)
	if !isShell {
		return
	}
	const fix = "run the worker directly, or start it with exec, outside any pipeline"
	line, bash := cmp.Or(command.line, args.line), path.Base(argv[0]) == "bash"
	if script == nil || len(script.Stmts) == 0 {
		j.report(warning, "shell", line, "cannot read the script, so cannot tell whether SIGTERM reaches the worker", fix)
		return
	}
	if passesSignal(script) {
		return
	}
	// Some shells exec their last command unasked. Bash does so for a lone one.
	last := script.Stmts[len(script.Stmts)-1]
	_, simple := last.Cmd.(*syntax.CallExpr)
	lone := simple && len(script.Stmts) == 1 && !last.Background
	switch {
	case lone && bash && len(last.Redirs) == 0:
	case lone || bash && endsInCommand(last):
		j.report(warning, "shell", line, "the script has no exec, so whether SIGTERM reaches the worker depends on the image's shell", fix)
	case hook.offline:
		j.report(warning, "shell", line, "the shell does not pass SIGTERM on, so the stop depends on the preStop hook alone", fix)
	default:
		j.report(fault, "shell", line, "the script neither execs the worker nor traps SIGTERM, so the shell can swallow the signal and the worker is killed without a drain", fix)
	}
}

// endsInCommand reports whether the last thing to run is one program in the foreground.
func endsInCommand(statement *syntax.Stmt) bool {
	switch c := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return !statement.Background && c.Op == syntax.AndStmt && endsInCommand(c.Y)
	case *syntax.CallExpr:
		return !statement.Background && len(c.Args) > 0 && c.Args[0].Lit() != "wait"
	}
	return false
}

// passesSignal reports whether the shell itself, not a child, runs exec or traps SIGTERM.
func passesSignal(script *syntax.File) (passes bool) {
	isTerm := func(signal string) bool {
		return signal == "15" || strings.TrimPrefix(strings.ToUpper(signal), "SIG") == "TERM"
	}
	syntax.Walk(script, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			return !node.Background
		case *syntax.BinaryCmd:
			return node.Op == syntax.AndStmt || node.Op == syntax.OrStmt
		case *syntax.Subshell, *syntax.Word:
			return false
		case *syntax.CallExpr:
			argv := words(node)
			passes = passes || len(argv) > 1 && argv[0] == "exec" ||
				len(argv) > 2 && argv[0] == "trap" && argv[1] != "" && argv[1] != "-" && slices.ContainsFunc(argv[2:], isTerm)
		}
		return true
	})
	return passes
}
