package idempotency

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/lastcall/lastcall/consumer"
)

// referenceID reads an id with encoding/json. It has no opinion on a path that meets an array or a repeated name.
func referenceID(value []byte, names ...string) (id string, sure bool) {
	if !json.Valid(value) {
		return "", true
	}
	for _, name := range names {
		decoder := json.NewDecoder(bytes.NewReader(value))
		if first, _ := decoder.Token(); first != json.Delim('{') {
			return "", first != json.Delim('[')
		}
		for value = nil; decoder.More(); {
			var field json.RawMessage
			found, _ := decoder.Token()
			if _ = decoder.Decode(&field); found == name {
				if value != nil {
					return "", false
				}
				value = field
			}
		}
	}
	if len(value) > 0 && bytes.ContainsAny(value[:1], "-0123456789") {
		return string(value), true
	}
	if _ = json.Unmarshal(value, &id); strings.ContainsRune(id, utf8.RuneError) {
		return string(value), true
	}
	return id, true
}

func FuzzEventIDField(f *testing.F) {
	f.Add([]byte(`{"x":[{"id":1}],"id":"\u00e9\n"}`), "id", "")
	f.Add([]byte(`{"meta":{"a.b*":-1.5e3},"m":"}"}`), "meta", "a.b*")
	f.Add([]byte(`{"@this":{"#":"\ud800"}}`), "@this", "#")
	f.Add([]byte(`"{\"id\":1}"`), "id", "")
	f.Add([]byte(`"[1]"`), "0", "")
	f.Fuzz(func(t *testing.T, value []byte, name, inner string) {
		if name == "" || strings.ContainsRune(name+" "+inner, utf8.RuneError) {
			return
		}
		names := []string{name}
		if inner != "" {
			names = append(names, inner)
		}
		got, err := EventIDField(name, names[1:]...)(&consumer.Message{Value: value})
		if want, sure := referenceID(value, names...); sure && (got != want || (err != nil) != (want == "")) {
			t.Fatalf("%q in %q: got %q, %v; want %q", names, value, got, err, want)
		}
	})
}
