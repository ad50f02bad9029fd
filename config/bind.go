package config

import (
	"maps"
	"slices"
)

// bind gives each topic and job its function, and reports what is left over on either side.
func (l *loader) bind(s *Settings) {
	if l.unbound {
		return
	}
	p := l.program
	handlers := slices.Concat(slices.Sorted(maps.Keys(p.Handlers)), slices.Sorted(maps.Keys(p.Batches)))
	spare := l.unclaimed(path{"topics"}, handlers, "a handler")
	for i := range s.Consumer.Topics {
		t := &s.Consumer.Topics[i]
		t.Handler, t.Batch.Handler = p.Handlers[t.Name], p.Batches[t.Name]
		at, place := l.locate(path{"topics", t.Name})
		switch single, batch := t.Handler != nil, t.Batch.Handler != nil; {
		case single && batch:
			l.report(place.line, at, "the program has both a handler and a batch handler for it")
		case !single && !batch:
			l.report(place.line, at, "the program has no handler for it%s", suggest(t.Name, spare))
		case single && l.batched(t.Name):
			l.refuse(at.with("batch"), "the program's handler takes one message at a time; remove batch")
		case batch && !l.batched(t.Name) && !place.refused:
			l.report(place.line, at, `the program's handler takes batches; add "batch: {}"`)
		}
	}

	jobs := path{"scheduler", "jobs"}
	spare = l.unclaimed(jobs, slices.Sorted(maps.Keys(p.Jobs)), "a function")
	for i := range s.Scheduler.Jobs {
		j := &s.Scheduler.Jobs[i]
		if j.Run = p.Jobs[j.Name]; j.Run == nil {
			at, place := l.locate(jobs.with(j.Name))
			l.report(place.line, at, "the program has no function for it%s", suggest(j.Name, spare))
		}
	}
}

// unclaimed reports and returns the names that the program binds and the section lacks.
func (l *loader) unclaimed(section path, names []string, what string) []string {
	spare := slices.DeleteFunc(names, func(name string) bool { return l.has(section.with(name)) })
	for _, name := range spare {
		if at, place := l.locate(section.with(name)); !place.refused {
			l.report(place.line, at, "the program has %s for it, but the file does not list it", what)
		}
	}
	return spare
}
