package demo

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzSamples(f *testing.F) {
	f.Add("orders", "customer-{{id}}", "event-id", `{"value":{"id":{{id}}}}`)
	f.Add("{{id}}", "", "{{id}}", "\ufeffone\r\n\n two")
	f.Fuzz(func(t *testing.T, topic, key, name, value string) {
		for _, envelopes := range []bool{false, true} {
			samples, err := ParseSamples([]byte(value), envelopes)
			if (err == nil) != (len(samples) > 0) || len(samples) > strings.Count(value, "\n")+1 {
				t.Fatalf("%q gave %+v, %v", value, samples, err)
			}
		}

		if all := strings.Join([]string{topic, key, name, value}, " "); !utf8.ValidString(all) || strings.Contains(all, parsable[1:len(parsable)-1]) {
			return
		}
		want := Sample{Topic: topic, Key: &key, Headers: map[string]string{name: key}, Value: value}
		line, _ := json.Marshal(want)
		if got, err := ParseSamples(line, true); err != nil || !reflect.DeepEqual(got, []Sample{want}) {
			t.Fatalf("%s became %+v, %v", line, got, err)
		}
	})
}
