package manifest

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// hook is what a preStop hook does before the worker learns of the stop.
type hook struct {
	sleep   time.Duration // the part that is certain
	opaque  bool          // it may take longer than that
	offline bool          // it starts the worker's clock, so later sleeps cost nothing
}

func (j *judge) preStop() hook {
	var h hook
	field := j.container.Lifecycle.PreStop
	switch does := field.value; {
	case does.Sleep != nil:
		h.sleep = time.Duration(does.Sleep.Seconds.value) * time.Second
	case does.Exec != nil:
		h.command(does.Exec.Command)
	case does.HTTPGet != nil && does.path() == "/offline":
		h.offline = slices.ContainsFunc(does.HTTPGet.Headers, func(h struct{ Name string }) bool { return strings.EqualFold(h.Name, "Authorization") })
		if !h.offline {
			j.report(warning, "pre-stop", field.line,
				"an httpGet hook comes from the node, and /offline refuses it without a token",
				"set a ControlToken and send it in httpHeaders as Authorization: Bearer, or remove the hook")
		}
	case does.HTTPGet != nil:
		h.opaque = true
	}
	if h.opaque {
		j.report(warning, "pre-stop", field.line,
			"cannot tell how long preStop takes; counted "+seconds(h.sleep),
			"make sure that the worker's PreStop covers it, or use a sleep of a fixed length")
	}
	return h
}

func (h *hook) command(argv []string) {
	if argv = unwrap(argv); len(argv) == 0 || h.offline {
		return
	}
	if script, isShell := shellScript(argv); isShell {
		h.opaque = h.opaque || script == nil
		if script != nil {
			h.statements(script.Stmts...)
		}
		return
	}
	switch name := path.Base(argv[0]); {
	case name == "sleep":
		h.opaque = h.opaque || len(argv) == 1
		for _, operand := range argv[1:] {
			d, ok := sleepOperand(operand)
			h.sleep, h.opaque = min(h.sleep+d, maxCount*time.Second), h.opaque || !ok
		}
	case urlPath(argv) == "/offline":
		h.offline = true
	case !slices.Contains([]string{"echo", "printf", "date", "touch", "rm", "set", "true", ":", "exit", "kill"}, name):
		h.opaque = true
	}
}

func (h *hook) statements(list ...*syntax.Stmt) {
	for _, statement := range list {
		if statement.Background || h.offline {
			continue
		}
		switch c := statement.Cmd.(type) {
		case *syntax.CallExpr:
			h.command(words(c))
		case *syntax.Block:
			h.statements(c.Stmts...)
		case *syntax.Subshell:
			h.statements(c.Stmts...)
		case *syntax.BinaryCmd:
			h.statements(c.X)
			if c.Op == syntax.AndStmt {
				h.statements(c.Y)
			} else if !h.offline {
				// After || it may not run, and after | it runs alongside.
				var other hook
				other.statements(c.Y)
				h.opaque = h.opaque || other.opaque || other.sleep > 0
			}
		default:
			h.opaque = true
		}
	}
}

// sleepOperand reads 10, 0.5, 10s, 1m, 1h, 1d or infinity.
func sleepOperand(text string) (time.Duration, bool) {
	unit := 1.0
	for suffix, length := range map[string]float64{"s": 1, "m": 60, "h": 3600, "d": 86400} {
		if number, found := strings.CutSuffix(text, suffix); found {
			unit, text = length, number
			break
		}
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 {
		return time.Duration(min(n*unit, maxCount) * float64(time.Second)), true
	}
	return 0, false
}
