package config

import (
	"slices"
	"strconv"
	"strings"
)

// path leads to a setting, by its keys.
type path []string

func (p path) with(keys ...string) path { return slices.Concat(p, keys) }

func (p path) parent() path { return p[:max(len(p)-1, 0)] }

func (p path) String() string {
	keys := slices.Clone(p)
	for i, key := range keys {
		if key == "" || strings.ContainsAny(key, `."`) {
			keys[i] = strconv.Quote(key)
		}
	}
	return strings.Join(keys, ".")
}

// place is what is known of a key that the file has.
type place struct {
	line int
	// template is the value as written, if it draws on the environment.
	template string
	// refused says that the value could not be read, and incomplete that one directly below it could not.
	refused, incomplete bool
}

func (l *loader) has(at path) bool { return l.places[at.String()] != nil }

// source returns the key that gives a setting its value, which for a topic may be in defaults.
func (l *loader) source(at path) (path, *place) {
	if !l.has(at) && len(at) > 2 && at[0] == "topics" {
		at = path{"defaults"}.with(at[2:]...)
	}
	return at, l.places[at.String()]
}

// locate is source, but falls back on the place of the nearest section that the file has.
func (l *loader) locate(at path) (path, *place) {
	if source, p := l.source(at); p != nil {
		return source, p
	}
	for section := at; len(section) > 0; section = section.parent() {
		if p := l.places[section.String()]; p != nil {
			return at, p
		}
	}
	return at, &place{line: 1}
}
