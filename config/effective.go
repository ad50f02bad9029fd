package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// String returns the effective settings in the file's own format. Text from the environment is shown as ${NAME}.
func (s Settings) String() string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(s.effective), encoder.Close()); err != nil {
		return err.Error()
	}
	return text.String()
}

// GoString keeps secrets out of %#v.
func (s Settings) GoString() string { return s.String() }

// MarshalJSON returns what [Settings.String] does, as JSON.
func (s Settings) MarshalJSON() ([]byte, error) {
	var tree any
	if err := yaml.Unmarshal([]byte(s.String()), &tree); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

func (l *loader) describe(resolved Settings) *yaml.Node {
	root := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key string, value any) { put(root, key, l.show(path{key}, reflect.ValueOf(value))) }
	if b := resolved.Broker; b != nil {
		add(b.Kind(), b)
	}
	add("group", resolved.Consumer.Group)
	add("topics", resolved.Consumer.Topics)
	add("scheduler", resolved.Scheduler)
	add("lifecycle", resolved.Lifecycle)
	return root
}

// show returns v as the file would have it, or nil if it is not set.
func (l *loader) show(at path, v reflect.Value) *yaml.Node {
	key, kind := at[len(at)-1], v.Kind()
	_, source := l.source(at)
	switch {
	case kind == reflect.Bool:
		return scalar("", v.Bool())
	case key == "rate" && v.IsZero():
		return scalar("", unlimited)
	case v.IsZero():
		return nil
	case v.Type() == tlsType:
		return cmp.Or(l.show(at, reflect.ValueOf(l.tlsFiles)), scalar("", true))
	case kind == reflect.Pointer:
		return l.show(at, v.Elem())
	case kind == reflect.Struct:
		section := &yaml.Node{Kind: yaml.MappingNode}
		keys, fields := fieldsOf(v)
		for _, key := range keys {
			put(section, key, l.show(at.with(key), fields[key]))
		}
		return section
	case v.Type() == durationType:
		return scalar("", shortDuration(max(time.Duration(v.Int()), 0)))
	case key == "bytes" && v.Int()%(1<<20) == 0:
		return scalar("", fmt.Sprint(v.Int()>>20, "MiB"))
	case kind == reflect.Int:
		return scalar("", v.Int())
	case kind == reflect.Float64:
		return scalar("", strconv.FormatFloat(v.Float(), 'f', -1, 64))
	case source != nil && source.template != "":
		return scalar("!!str", source.template)
	case secrets[key]:
		return scalar("!!str", "(set by the program)")
	case kind == reflect.String:
		return scalar("!!str", strings.ReplaceAll(v.String(), "${", "$${"))
	case v.Type().Elem().Kind() == reflect.String:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, entry := range v.Seq2() {
			list.Content = append(list.Content, l.show(at, entry))
		}
		return list
	}
	byName := &yaml.Node{Kind: yaml.MappingNode}
	for _, item := range v.Seq2() {
		name := item.FieldByName("Name").String()
		put(byName, name, l.show(at.with(name), item))
	}
	return byName
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	if value != nil {
		mapping.Content = append(mapping.Content, scalar("!!str", key), value)
	}
}

func scalar(tag string, value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: fmt.Sprint(value)}
	if node.Value == "<<" || strings.ContainsFunc(node.Value, func(r rune) bool { return !strconv.IsPrint(r) }) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// shortDuration writes 1h rather than 1h0m0s.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
