package idempotency

import (
	"strings"
	"testing"

	"github.com/lastcall/lastcall/consumer"
)

func TestEventIDField(t *testing.T) {
	for value, want := range map[string]string{
		`{"meta":{"a.b*":9007199254740993}}`:          "9007199254740993",
		`{"x":{"a.b*":1}, "meta":{"a.b*":"\u00e9 "}}`: "é ",
		`{"meta":{"a.bc":1,"A.B*":1}}`:                `error: the field "meta.a.b*" is missing or empty`,
		`{"meta":{"a.b*":""}}`:                        `error: the field "meta.a.b*" is missing or empty`,
		`{"meta":{"a.b*":null}}`:                      `error: the field "meta.a.b*" is missing or empty`,
		`{"meta":{"a.b*":true}}`:                      `error: the field "meta.a.b*" is not a string or a number`,
		`{"meta":{"a.b*":123`:                         "error: the value is not valid JSON",
		``:                                            "error: the value is not valid JSON",
	} {
		got, err := EventIDField("meta", "a.b*")(&consumer.Message{Value: []byte(value)})
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}

// Stored ids must match in every later release, so these values may not change.
func TestVersion1Keys(t *testing.T) {
	for id, want := range map[string]key{
		"e-1":                   "8ca35026c7d3b44c652d31",
		strings.Repeat("x", 65): "8ca35026c7d3b44c7878787878787878787878787878787878787878787878787878787878787878789537c5fdf120482f7d58d25e9ed583f52c02b4e304ea814db1633ad565aed7e9",
	} {
		if got := newKey("billing", "orders", id); got != want {
			t.Errorf("%s: got %s, want %s", id, got, want)
		}
	}
}
