package demo

import (
	"slices"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/drill"
)

func TestSamplesSurviveHowFilesAreSaved(t *testing.T) {
	samples, err := ParseSamples([]byte("\ufeff{\"id\":{{id}}}\r\n\r\n two \r\nthree"), false)
	var got []string
	for _, s := range samples {
		got = append(got, string(s.message(0, 42).Value))
	}
	if want := []string{`{"id":42}`, " two ", "three"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and error %v, want %q", got, err, want)
	}
}

func TestEnvelopeFillsEveryPart(t *testing.T) {
	samples, err := ParseSamples([]byte(`{"topic":"a","key":"k{{id}}","headers":{"event":"e{{id}}"},"value":{"n":{{id}}}}`+"\r\n"+`{"value":"x\n{{id}}"}`), true)
	if err != nil {
		t.Fatal(err)
	}
	m := samples[0].message(7, 42)
	got := []string{m.Topic, string(m.Key), string(m.Header("event")), string(m.Value), string(m.Header(drill.HeaderID)), string(samples[1].message(8, 43).Value)}
	if want := []string{"a", "k42", "e42", `{"n":42}`, "7", "x\n43"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadSamplesAreRefusedWithoutBeingQuoted(t *testing.T) {
	for file, want := range map[string]string{
		" \r\n": "no samples", "\xff\xfes\x003\x00": "UTF-16", "\ns3cret": "line 2", `{"key":"s3cret"}`: "line 1",
		`{"value":1,"s3cret":2}`: "line 1", `{"value":1} s3cret`: "line 1",
	} {
		if _, err := ParseSamples([]byte(file), true); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v", file, err)
		}
	}
}

func TestSampleGoesToEveryGroupOfItsTopic(t *testing.T) {
	plan, consumers := drill.Plan{Name: "n"}, []drill.Notice{{Group: "g", Topics: []string{"a", "b"}}, {Group: "h", Topics: []string{"a"}}}
	routed, unfed, err := route([]Sample{{Topic: "a"}}, plan, consumers)
	if err != nil || len(routed) != 2 || routed[0].Topic != plan.Topic("g", "a") || routed[1].Topic != plan.Topic("h", "a") || !slices.Equal(unfed, []string{"b"}) {
		t.Errorf("routed %v, unfed %v, error %v", routed, unfed, err)
	}
	for _, topic := range []string{"", "c"} {
		if _, _, err := route([]Sample{{Topic: topic}}, plan, consumers); err == nil || !strings.Contains(err.Error(), `["a" "b"]`) {
			t.Errorf("topic %q gave %v", topic, err)
		}
	}
}
