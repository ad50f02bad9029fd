package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/operator"
)

type dlqCommand struct {
	List   dlqListCommand   `cmd:"" help:"List dead letters, and count them by error."`
	Show   dlqShowCommand   `cmd:"" help:"Print one dead letter."`
	Replay dlqReplayCommand `cmd:"" help:"Send dead letters back to the group that gave up on them."`
}

// selectionFlags choose the letters of list and replay.
type selectionFlags struct {
	Topics []string `arg:"" optional:"" name:"topic" help:"Dead-letter topics. Default: those of --config, or ORIGIN.dlq on Kafka and %DLQ%GROUP on RocketMQ."`
	Since  moment   `group:"Filters" placeholder:"TIME" help:"Failed at or after this RFC 3339 time, or this long ago, such as 90m."`
	Until  moment   `group:"Filters" placeholder:"TIME" help:"Failed before this time, or more than this long ago."`
	Origin string   `group:"Filters" placeholder:"TOPIC[/PARTITION]" help:"First failed here."`
	Group  string   `group:"Filters" placeholder:"GROUP" help:"Given up by this group (default with --config and no topic: the file's)."`
	Error  string   `group:"Filters" placeholder:"TEXT" help:"The error has this text, in any letter case."`
	IDs    []string `group:"Filters" name:"id" placeholder:"ID" help:"Only these, as list prints them."`
}

func (f selectionFlags) selection(admin operator.Admin, config consumer.Config) (operator.Selection, error) {
	s := operator.Selection{Topics: f.Topics, Filter: operator.Filter{
		Since: f.Since.at, Until: f.Until.at, Origin: f.Origin, Group: f.Group, Error: f.Error, IDs: f.IDs,
	}}
	if !s.Until.IsZero() && !s.Since.Before(s.Until) {
		return s, errors.New("--since must be earlier than --until")
	}
	if len(s.Topics) > 0 {
		return s, nil
	}
	s.Group = cmp.Or(s.Group, config.Group)
	sources := config.Topics
	if len(sources) == 0 {
		origin, _, _ := strings.Cut(f.Origin, "/")
		sources = []consumer.Topic{{Name: origin}}
	}
	for _, source := range sources {
		topic := cmp.Or(source.DeadLetterTopic, admin.DeadLetterTopic(operator.Target{Topic: source.Name, Group: s.Group}))
		if topic == "" {
			return s, errors.New("name a dead-letter topic, or give --config, --origin on Kafka or --group on RocketMQ")
		}
		s.Topics = append(s.Topics, topic)
	}
	return s, nil
}

// moment is a time, given as itself or as how long ago it was.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		m.at = time.Now().Add(-ago)
	} else if m.at.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is neither a time such as 2026-03-01T09:30:00Z nor a duration such as 90m or 48h", text)
	}
	return nil
}
