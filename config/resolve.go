package config

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/mistake"
	"github.com/lastcall/lastcall/scheduler"
)

// resolve has each package validate its own part, and returns s with their defaults.
// Stand-ins replace the program's functions, which are bind's concern.
func (l *loader) resolve(s Settings) Settings {
	var err error
	if s.Broker != nil {
		resolved, err := s.Broker.Resolve()
		l.adopt(path{s.Broker.Kind()}, err)
		s.Broker, _ = resolved.(Broker)
	}
	if l.has(path{"group"}) || l.has(path{"defaults"}) || l.has(path{"topics"}) {
		s.Consumer.Topics = slices.Clone(s.Consumer.Topics)
		for i := range s.Consumer.Topics {
			t := &s.Consumer.Topics[i]
			t.Handler, t.Batch.Handler = func(context.Context, *consumer.Message) error { return nil }, nil
			if l.batched(t.Name) {
				t.Handler, t.Batch.Handler = nil, func(context.Context, []*consumer.Message) error { return nil }
			}
		}
		s.Consumer, err = s.Consumer.Resolve()
		l.adopt(nil, err)
	}
	if l.has(path{"scheduler"}) {
		s.Scheduler.Jobs = slices.Clone(s.Scheduler.Jobs)
		for i := range s.Scheduler.Jobs {
			s.Scheduler.Jobs[i].Run = func(context.Context, scheduler.Run) error { return nil }
		}
		s.Scheduler, err = s.Scheduler.Resolve()
		l.adopt(path{"scheduler"}, err)
	}
	s.Lifecycle, err = s.Lifecycle.Resolve()
	l.adopt(path{"lifecycle"}, err)
	return s
}

var (
	packagePrefix = regexp.MustCompile(`^[a-z]+: `)
	// goName matches quoted text too, so that what is inside stays as it is.
	goName = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:[A-Z][a-z]+)+\b|\b(?:SASL|SQL|TTL)\b`)
)

// adopt reports a package's mistakes in the file's terms. section is where its struct stands in the file.
func (l *loader) adopt(section path, err error) {
	for _, m := range mistake.Split(err) {
		problem := goName.ReplaceAllStringFunc(packagePrefix.ReplaceAllString(m.Problem, ""), func(name string) string {
			if name[0] == '"' || name == "Unix" {
				return name
			}
			return keyOf(name)
		})
		at := section
		if len(m.Path) > 0 {
			at = at.with(keyOf(m.Path[0]), m.Path[1])
		}
		if m.Field != "" {
			at = at.with(strings.Split(keyOf(m.Field), ".")...)
		} else if subject, _, ok := strings.Cut(problem, " is "); ok && !strings.Contains(subject, " ") {
			at = at.with(subject) // a plain error of the form "Field is ..."
		}
		source, place := l.locate(at)
		if !place.refused && (!place.incomplete || !l.has(source)) {
			l.report(place.line, source, "%s", l.conceal(at, problem))
		}
	}
}
