package main

import (
	"context"
	"regexp"
	"slices"
)

// benchCase is one workload, and one table of the report.
type benchCase struct {
	name  string // suite/case
	about string
	// setUp prepares what all the case's measurements share. It runs once, and
	// only if the case is selected. It may be nil.
	setUp func(context.Context, *env) error
	// once is for figures that hardly depend on the machine's speed: one round, no warm-up and no ratios.
	once bool
	// caption puts the first metric into the chart.
	caption string
	// The table compares the first contender with the others, by the first metric.
	contenders []contender
	metrics    []metric
	targets    []target
}

type contender struct {
	name     string
	settings string
	// measure runs the workload once, and leaves nothing running. It fails if
	// the work was not done correctly. Calls never overlap.
	measure func(context.Context, *env) (sample, error)
}

// metric is one column of a table.
type metric struct {
	name     string
	decimals int
}

// sample is one measurement. It has a value for each of the case's metrics.
type sample map[metric]float64

// target is a bound on a figure that is derived from the medians.
type target struct {
	figure metric
	value  func(results) float64
	bound  float64
	atMost bool // the bound is a ceiling, not a floor
}

func (t target) metBy(value float64) bool {
	if t.atMost {
		return value <= t.bound
	}
	return value >= t.bound
}

// selectCases keeps the contenders whose full name matches, and the cases that have any.
func selectCases(cases []benchCase, filter *regexp.Regexp) (selected []benchCase) {
	for _, c := range cases {
		c.contenders = slices.DeleteFunc(slices.Clone(c.contenders), func(who contender) bool {
			return !filter.MatchString(c.name + "/" + who.name)
		})
		if len(c.contenders) > 0 {
			selected = append(selected, c)
		}
	}
	return selected
}
