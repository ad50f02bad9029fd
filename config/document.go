package config

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/yamltext"
)

var parserLine = regexp.MustCompile(`^line (\d+): `)

// parse returns the file's one document, or nil after a mistake.
func (l *loader) parse(text []byte) (root *yaml.Node) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			if root == nil {
				l.report(1, nil, "the file has no settings")
			}
			return root
		case err != nil:
			line, problem := 1, yamltext.Explain(err, text)
			if match := parserLine.FindStringSubmatch(problem); match != nil {
				line, _ = strconv.Atoi(match[1])
				problem = problem[len(match[0]):]
			}
			l.report(line, nil, "invalid YAML: %s", problem)
			return nil
		case isNull(document.Content[0]):
		case root != nil:
			l.report(document.Line, nil, "a second document begins here; the file must have one")
			return root
		default:
			root = document.Content[0]
		}
	}
}

// document reads the top level. Defaults come before topics, wherever they stand in the file.
func (l *loader) document(root *yaml.Node) (s Settings) {
	var kinds []string
	for _, b := range l.program.Brokers {
		kinds = append(kinds, b.Kind())
	}
	given := l.section(root, nil, append([]string{"group", "defaults", "topics", "scheduler", "lifecycle"}, kinds...))
	read := func(key string, into any) {
		if node := given[key]; node != nil {
			l.decode(node, path{key}, reflect.ValueOf(into).Elem())
		}
	}
	var defaults consumer.Topic
	read("group", &s.Consumer.Group)
	read("defaults", &defaults)
	read("scheduler", &s.Scheduler)
	read("lifecycle", &s.Lifecycle)
	if node := given["topics"]; node != nil {
		l.items(node, path{"topics"}, reflect.ValueOf(&s.Consumer.Topics).Elem(), reflect.ValueOf(defaults))
	}
	for i := range s.Consumer.Topics {
		if t := &s.Consumer.Topics[i]; !l.batched(t.Name) {
			t.Batch = consumer.Batch{}
		}
	}

	for _, b := range l.program.Brokers {
		if given[b.Kind()] == nil {
			continue
		}
		if s.Broker != nil {
			l.refuse(path{b.Kind()}, "the file already has a broker; keep one")
			continue
		}
		chosen := reflect.New(reflect.TypeOf(b))
		chosen.Elem().Set(reflect.ValueOf(b))
		read(b.Kind(), chosen.Interface())
		s.Broker, _ = reflect.TypeAssert[Broker](chosen.Elem())
	}
	switch {
	case s.Broker != nil || given["topics"] == nil:
	case len(kinds) == 0:
		l.report(1, nil, "topics need a broker, and the program gives none in Bindings.Brokers")
	default:
		l.report(1, nil, "topics need a broker: add a section for one that the program links (%s)", strings.Join(kinds, " or "))
	}
	return s
}

// batched goes by the file alone, so that [Inspect] finds the same settings as [Load].
func (l *loader) batched(topic string) bool { return l.has(path{"topics", topic, "batch"}) }
