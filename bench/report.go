package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

func printHeader(w io.Writer, o options) {
	fmt.Fprintf(w, "# Benchmarks\n\n%s. The servers share the machine.\n\n", hardware())
	fmt.Fprintf(w, "Figures are medians (min–max) of interleaved rounds. Rounds: %d. Scale: %g.\n", o.rounds, o.scale)
}

func printCase(w io.Writer, c benchCase, r results) {
	fmt.Fprintf(w, "\n## %s\n\n%s\n\n", c.name, c.about)
	if c.once {
		fmt.Fprint(w, "These figures are from one round.\n\n")
	}
	printTable(w, c, r)
	fmt.Fprintln(w)
	for _, who := range c.contenders {
		fmt.Fprintf(w, "- **%s**: %s\n", who.name, who.settings)
	}
	for _, t := range c.targets {
		printTarget(w, t, t.value(r))
	}
}

func printTable(w io.Writer, c benchCase, r results) {
	row := func(cells []string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }
	first := c.contenders[0].name
	head := []string{"contender"}
	for i, m := range c.metrics {
		head = append(head, m.name)
		if i == 0 && !c.once {
			head = append(head, first+" ÷ this")
		}
	}
	row(head)
	fmt.Fprintf(w, "|---|%s\n", strings.Repeat("--:|", len(head)-1))
	for _, who := range c.contenders {
		cells := []string{who.name}
		for i, m := range c.metrics {
			median, low, high := r.summary(who.name, m)
			cell := m.format(median)
			if !c.once {
				cell += fmt.Sprintf(" (%s–%s)", m.format(low), m.format(high))
			}
			cells = append(cells, cell)
			if i == 0 && !c.once {
				cells = append(cells, fmt.Sprintf("%.2f×", r.ratio(first, who.name, m)))
			}
		}
		row(cells)
	}
}

func printTarget(w io.Writer, t target, value float64) {
	relation := "≥"
	if t.atMost {
		relation = "≤"
	}
	verdict := t.figure.format(value) + ", **MISSED**"
	if math.IsNaN(value) {
		verdict = "not measured"
	} else if t.metBy(value) {
		verdict = t.figure.format(value) + ", **met**"
	}
	fmt.Fprintf(w, "\nTarget: %s %s %g. Result: %s.\n", t.figure.name, relation, t.bound, verdict)
}

// format rounds the value and groups its thousands.
func (m metric) format(value float64) string {
	s := strconv.FormatFloat(value, 'f', m.decimals, 64)
	whole, _, _ := strings.Cut(s, ".")
	for i := len(whole) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}
