package main

import (
	"math"
	"slices"
)

// results holds a case's samples, by the contender's name.
type results map[string][]sample

// summary is all NaN for a contender that did not run, and so is whatever is computed from it.
func (r results) summary(who string, m metric) (median, low, high float64) {
	var values []float64
	for _, s := range r[who] {
		values = append(values, s[m])
	}
	n := len(values)
	if n == 0 {
		return math.NaN(), math.NaN(), math.NaN()
	}
	slices.Sort(values)
	return (values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1]
}

func (r results) median(who string, m metric) float64 {
	median, _, _ := r.summary(who, m)
	return median
}

// ratio divides one contender's median by another's.
func (r results) ratio(who, other string, m metric) float64 {
	return r.median(who, m) / r.median(other, m)
}
