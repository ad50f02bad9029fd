package config

import (
	"crypto/tls"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

// The file's keys are the data fields of the packages' own structs, in snake case.
// These tables hold what the fields' types do not say.
var (
	secrets = map[string]bool{"password": true, "secret_key": true, "control_token": true}
	// zeros has the durations for which 0 means none, where a zero field would mean the default.
	zeros = map[string]time.Duration{
		"pre_stop": lifecycle.NoPreStop, "withdraw": lifecycle.NoWithdraw, "max_outage": consumer.NoBreaker,
	}
	// notKeys are given otherwise: a name by its entry's key, and the stop's time by the lifecycle section.
	notKeys = map[string]bool{"Name": true, "StopTimeout": true, "Logger": true}
)

// unlimited is how a topic lifts the rate that it would inherit.
const unlimited = "unlimited"

var (
	durationType = reflect.TypeFor[time.Duration]()
	tlsType      = reflect.TypeFor[*tls.Config]()
)

// fieldsOf returns the keys of a struct in order, and its field for each.
func fieldsOf(v reflect.Value) (keys []string, fields map[string]reflect.Value) {
	fields = map[string]reflect.Value{}
	for f, value := range v.Fields() {
		if f.IsExported() && !notKeys[f.Name] && isData(f.Type) {
			key := keyOf(f.Name)
			keys, fields[key] = append(keys, key), value
		}
	}
	return keys, fields
}

func isData(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return t.Elem().Kind() == reflect.Struct
	case reflect.Slice:
		return t.Elem().Kind() == reflect.String || t.Elem().Kind() == reflect.Struct
	case reflect.Struct, reflect.String, reflect.Bool, reflect.Int, reflect.Float64:
		return true
	}
	return t == durationType
}

var wordBreak = regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z])`)

// keyOf turns MaxBackoff into max_backoff, and CAFile into ca_file.
func keyOf(field string) string {
	return strings.ToLower(wordBreak.ReplaceAllString(field, "${1}${3}_${2}${4}"))
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes max_backoff, max-backoff and maxBackoff the same key.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }
