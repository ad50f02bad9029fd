package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"strings"
)

// runCase measures every contender once in each round, so that a drift in the
// machine's speed falls on all alike. Each round begins with another contender.
func runCase(ctx context.Context, e *env, c benchCase, o options) (results, error) {
	log.Printf("%s: setting up", c.name)
	if c.setUp != nil {
		if err := c.setUp(ctx, e); err != nil {
			return nil, err
		}
	}
	// An unrecorded run warms the server's caches and compiler.
	if c.once {
		o.rounds = 1
	} else if _, err := c.contenders[0].measure(ctx, e); err != nil {
		return nil, fmt.Errorf("%s, warming up: %w", c.contenders[0].name, err)
	}
	r := results{}
	for round := range o.rounds {
		for i := range c.contenders {
			who := c.contenders[(round+i)%len(c.contenders)]
			name := fmt.Sprintf("%s/%s/%d", c.name, who.name, round+1)
			debug.FreeOSMemory() // Nobody inherits another's garbage, or its heap goal.
			stopProfile, err := startProfile(o.profileDir, name)
			if err != nil {
				return nil, err
			}
			s, err := who.measure(ctx, e)
			if err := errors.Join(err, stopProfile()); err != nil {
				return nil, fmt.Errorf("%s: %w", who.name, err)
			}
			r[who.name] = append(r[who.name], s)
			log.Printf("%s: %s %s", name, c.metrics[0].format(s[c.metrics[0]]), c.metrics[0].name)
		}
	}
	return r, nil
}

// startProfile does nothing if dir is empty. A file for each measurement keeps
// the contenders' garbage collection apart; go tool pprof merges several.
func startProfile(dir, name string) (stop func() error, err error) {
	if dir == "" {
		return func() error { return nil }, nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	f, err := os.Create(filepath.Join(dir, strings.ReplaceAll(name, "/", "-")+".prof"))
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return f.Close()
	}, nil
}
