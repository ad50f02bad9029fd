package demo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/drill"
)

const (
	keys = 1000
	// burst messages in a row share a key, so that they would overtake each
	// other if anything let them.
	burst = 4

	// placeholder becomes a number that is unique to each copy of a sample.
	placeholder = "{{id}}"
	// parsable stands in for it while JSON is read, since it may stand for a bare number.
	parsable = "7316058294710935862047"
)

// Sample is a message of which the load sends copies.
type Sample struct {
	// Topic is one of the worker's. It may be empty if that has only one.
	Topic string
	// Key defaults to one of 1,000.
	Key     *string
	Headers map[string]string
	Value   string
}

// ParseSamples reads one sample from each line that is not blank: its value,
// or with envelopes a JSON object. Its errors quote nothing of the file.
func ParseSamples(file []byte, envelopes bool) ([]Sample, error) {
	if bytes.HasPrefix(file, []byte{0xff, 0xfe}) || bytes.HasPrefix(file, []byte{0xfe, 0xff}) {
		return nil, errors.New("it is UTF-16; save it as UTF-8")
	}
	var samples []Sample
	for i, line := range strings.Split(strings.TrimPrefix(string(file), "\ufeff"), "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		sample := Sample{Value: strings.TrimSuffix(line, "\r")}
		if envelopes {
			var ok bool
			if sample, ok = parseEnvelope(line); !ok {
				return nil, fmt.Errorf(`line %d is not one JSON object with a "value" and at most a "topic", a "key" and "headers", which hold strings`, i+1)
			}
		}
		samples = append(samples, sample)
	}
	if len(samples) == 0 {
		return nil, errors.New("it has no samples")
	}
	return samples, nil
}

func parseEnvelope(line string) (Sample, bool) {
	var envelope struct {
		Sample
		Value json.RawMessage
	}
	line = strings.ReplaceAll(line, placeholder, parsable)
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.DisallowUnknownFields()
	if !json.Valid([]byte(line)) || decoder.Decode(&envelope) != nil || envelope.Value == nil {
		return Sample{}, false
	}
	s := envelope.Sample
	if envelope.Value[0] != '"' || json.Unmarshal(envelope.Value, &s.Value) != nil {
		s.Value = string(envelope.Value)
	}
	restore := strings.NewReplacer(parsable, placeholder).Replace
	if s.Topic, s.Value = restore(s.Topic), restore(s.Value); s.Key != nil {
		s.Key = new(restore(*s.Key))
	}
	for name, value := range maps.Clone(s.Headers) {
		delete(s.Headers, name)
		s.Headers[restore(name)] = restore(value)
	}
	return s, true
}

// message returns the load's message of the given id, in which unique fills the placeholders.
func (s Sample) message(id int, unique int64) consumer.Message {
	number := strconv.FormatInt(unique, 10)
	fill := func(text string) []byte { return []byte(strings.ReplaceAll(text, placeholder, number)) }
	m := consumer.Message{Topic: s.Topic, Key: fmt.Appendf(nil, "key-%d", id/burst%keys), Value: fill(s.Value)}
	if s.Key != nil {
		m.Key = fill(*s.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		m.Headers = append(m.Headers, consumer.Header{Key: name, Value: fill(s.Headers[name])})
	}
	m.Headers = append(m.Headers, consumer.Header{Key: drill.HeaderID, Value: []byte(strconv.Itoa(id))})
	return m
}

// route gives each sample its throw-away topic, once for each group that
// consumes it. It also returns the worker's topics that get no sample.
func route(samples []Sample, plan drill.Plan, consumers []drill.Notice) (routed []Sample, unfed []string, _ error) {
	standIns := map[string][]string{}
	for _, c := range consumers {
		for _, topic := range c.Topics {
			standIns[topic] = including(standIns[topic], plan.Topic(c.Group, topic))
		}
	}
	topics := slices.Sorted(maps.Keys(standIns))
	unfed = slices.Clone(topics)
	for _, s := range samples {
		topic := s.Topic
		switch {
		case topic == "" && len(topics) == 1:
			topic = topics[0]
		case topic == "":
			return nil, nil, fmt.Errorf("the worker consumes %q, so each sample must name its topic; see --envelopes", topics)
		case standIns[topic] == nil:
			return nil, nil, fmt.Errorf("a sample is for topic %q, but the worker consumes %q", topic, topics)
		}
		unfed = slices.DeleteFunc(unfed, func(name string) bool { return name == topic })
		for _, s.Topic = range standIns[topic] {
			routed = append(routed, s)
		}
	}
	return routed, unfed, nil
}
