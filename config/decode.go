package config

import (
	"iter"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxEntries = 1000
	// specialSpaces come with pasted text. YAML takes them for letters.
	specialSpaces = "\u00a0\u200b\u3000\ufeff"
)

// decode lays node over v, which keeps whatever node does not set.
func (l *loader) decode(node *yaml.Node, at path, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		keys, fields := fieldsOf(v)
		for key, child := range l.section(node, at, keys) {
			l.decode(child, at.with(key), fields[key])
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		l.items(node, at, v, reflect.Zero(v.Type().Elem()))
	case !l.plain(node, at):
	case isNull(node):
		l.refuse(at, "has no value; give one, or remove the key")
	case v.Type() == tlsType:
		l.tls(node, at, v)
	case kind == reflect.Pointer:
		fresh := reflect.New(v.Type().Elem()) // the program's own value stays as it is
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem())
		}
		v.Set(fresh)
		l.decode(node, at, fresh.Elem())
	case kind == reflect.Slice:
		l.list(node, at, v)
	default:
		if text, ok := l.text(node, at); ok {
			if err := set(v, at[len(at)-1], text); err != nil {
				l.refuse(at, "%s%v", l.origin(at), err)
			}
		}
	}
}

// section returns a mapping's values by their proper keys.
func (l *loader) section(node *yaml.Node, at path, keys []string) map[string]*yaml.Node {
	given := map[string]*yaml.Node{}
	for key, value := range l.entries(node, at) {
		i := slices.IndexFunc(keys, func(known string) bool { return fold(known) == fold(key.Value) })
		if i < 0 {
			hint := suggest(key.Value, keys)
			if hint == "" {
				hint = "; the keys here are " + strings.Join(keys, ", ")
			}
			l.report(key.Line, at.with(keyPart.FindString(key.Value)), "unknown key%s", hint)
		} else if l.enter(at.with(keys[i]), key.Line) {
			given[keys[i]] = value
		}
	}
	return given
}

// keyPart leaves out what a missing space would make part of a key, as in {password:text}.
var keyPart = regexp.MustCompile(`^[\pL\pN_.-]*`)

// items reads a mapping by name into a slice of structs, each of which starts as base.
func (l *loader) items(node *yaml.Node, at path, slice, base reflect.Value) {
	for key, value := range l.entries(node, at) {
		name := strings.TrimSpace(key.Value)
		switch {
		case name == "" || strings.Contains(name, "${"):
			l.report(key.Line, at, "a name must be written out, since code binds to it")
		case l.enter(at.with(name), key.Line):
			item := reflect.New(base.Type()).Elem()
			item.Set(base)
			item.FieldByName("Name").SetString(name)
			l.decode(value, at.with(name), item)
			slice.Set(reflect.Append(slice, item))
		}
	}
}

// enter records a key, unless it is a repeat.
func (l *loader) enter(at path, line int) bool {
	if first := l.places[at.String()]; first != nil {
		l.report(line, at, "is already given on line %d", first.line)
		return false
	}
	l.places[at.String()] = &place{line: line}
	return true
}

// entries yields a mapping's keys and values. A key with nothing after it counts as an empty mapping.
func (l *loader) entries(node *yaml.Node, at path) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		switch {
		case !l.plain(node, at) || isNull(node):
		case strings.ContainsAny(node.Value, specialSpaces):
			l.refuse(at, "has a no-break or other special space; use plain spaces")
		case node.Kind != yaml.MappingNode:
			l.refuse(at, `must have indented "key: value" lines, with a space after each colon and no dashes`)
		case len(node.Content) > 2*maxEntries:
			l.refuse(at, "has more than the limit of %d entries", maxEntries)
		default:
			for pair := range slices.Chunk(node.Content, 2) {
				switch key := pair[0]; {
				case key.Kind != yaml.ScalarNode || key.Tag == "!!merge":
					l.report(key.Line, at, "a key must be a plain name; put shared settings in defaults")
				case strings.ContainsAny(key.Value, specialSpaces):
					l.report(key.Line, at, "a key has a no-break or other special space; use plain spaces")
				case !yield(key, pair[1]):
					return
				}
			}
		}
	}
}

// plain refuses aliases, so reading takes no more work than the file is long, and tags, which would be ignored.
func (l *loader) plain(node *yaml.Node, at path) bool {
	switch {
	case node.Kind == yaml.AliasNode:
		l.refuse(at, "aliases are not supported; put shared settings in defaults")
	case node.Style&yaml.TaggedStyle != 0:
		l.refuse(at, "tags are not supported; put a value that starts with ! in quotes")
	default:
		return true
	}
	return false
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// list reads a sequence or a single value. Commas separate entries in either, so one variable can hold several.
func (l *loader) list(node *yaml.Node, at path, v reflect.Value) {
	parts := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		parts = node.Content
	}
	v.SetZero()
	var written []string
	for _, part := range parts {
		if !l.plain(part, at) {
			continue
		}
		text, _ := l.text(part, at)
		for entry := range strings.SplitSeq(text, ",") {
			if entry = strings.TrimSpace(entry); entry != "" {
				v.Set(reflect.Append(v, reflect.ValueOf(entry).Convert(v.Type().Elem())))
			}
		}
		written = append(written, part.Value)
	}
	if p := l.places[at.String()]; p.template != "" {
		p.template = strings.Join(written, ",")
	}
}
