package operator

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

// Letter is a record of a dead-letter topic. Its texts come from the record, so escape them to show them.
type Letter struct {
	Topic string `json:"topic"`
	// ID is partition@offset.
	ID string `json:"id"`
	// FailedAt is the record's time if no header gives it, and zero if that has no four-digit year.
	FailedAt        time.Time `json:"failed_at"`
	Origin          string    `json:"origin"`
	OriginPartition string    `json:"origin_partition"`
	OriginOffset    string    `json:"origin_offset"`
	Group           string    `json:"group"`
	Attempts        int       `json:"attempts"`
	Error           string    `json:"error"`

	Message *consumer.Message `json:"-"`
}

// newLetter also reads the headers of Spring Kafka and Kafka Connect. It leaves
// their group out, since such a consumer would not read a replay topic.
func newLetter(p Partition, m *consumer.Message) *Letter {
	first := func(names ...string) string {
		for _, name := range names {
			if value := m.Header(name); value != nil {
				return string(value)
			}
		}
		return ""
	}
	l := &Letter{
		Topic: p.Topic, ID: p.Name + "@" + strconv.FormatInt(m.Offset, 10), Message: m,
		Origin:          first(consumer.HeaderOriginTopic, "kafka_dlt-original-topic", "__connect.errors.topic"),
		OriginPartition: first(consumer.HeaderOriginPartition), OriginOffset: first(consumer.HeaderOriginOffset),
		Group: first(consumer.HeaderGroup),
		Error: first(consumer.HeaderError, "kafka_dlt-exception-message", "__connect.errors.exception.message"),
	}
	l.Attempts, _ = strconv.Atoi(first(consumer.HeaderAttempts))
	if at, err := time.Parse(time.RFC3339Nano, first(consumer.HeaderFailedAt)); err == nil && fitsJSON(at) {
		l.FailedAt = at.UTC()
	} else if fitsJSON(m.Time) {
		l.FailedAt = m.Time.UTC()
	}
	return l
}

func fitsJSON(t time.Time) bool { return t.UTC().Year() >= 0 && t.UTC().Year() <= 9999 }

// replayID has the time as well, since a topic that is deleted and made again reuses its offsets.
func (l *Letter) replayID() []byte {
	return l.FailedAt.AppendFormat([]byte(l.ID+"@"), time.RFC3339Nano)
}

// Filter keeps the letters that match all its fields that are set.
type Filter struct {
	// Since is inclusive, and Until exclusive.
	Since, Until time.Time
	// Origin is topic or topic/partition.
	Origin string
	Group  string
	// Error is a part of the error's text, in any letter case.
	Error string
	IDs   []string
}

func (f *Filter) keeps(l *Letter) bool {
	return (f.Since.IsZero() || !l.FailedAt.Before(f.Since)) && (f.Until.IsZero() || l.FailedAt.Before(f.Until)) &&
		(f.Origin == "" || f.Origin == l.Origin || f.Origin == l.Origin+"/"+l.OriginPartition) &&
		(f.Group == "" || f.Group == l.Group) &&
		(f.Error == "" || strings.Contains(strings.ToLower(l.Error), strings.ToLower(f.Error))) &&
		(len(f.IDs) == 0 || slices.Contains(f.IDs, l.ID))
}

// Selection says which letters to work on.
type Selection struct {
	Topics []string
	Filter
	// Progress, if set, is called often, with the offsets passed and the offsets in all.
	Progress func(done, total int64)
}

// Each visits the selected letters, partition by partition. It leaves out those written after it began.
func (s Selection) Each(ctx context.Context, admin Admin, visit func(*Letter) error) error {
	var all []Partition
	var done, total int64
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(s.Topics))) {
		partitions, err := admin.Partitions(ctx, topic)
		if err != nil {
			return fmt.Errorf("topic %q: %w", topic, err)
		}
		for _, p := range partitions {
			all, total = append(all, p), total+p.End-p.Oldest
		}
	}
	for _, p := range all {
		err := Scan(ctx, admin, p, func(m *consumer.Message) error {
			if s.Progress != nil {
				s.Progress(done+m.Offset-p.Oldest, total)
			}
			if l := newLetter(p, m); s.keeps(l) {
				return visit(l)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("topic %q: %w", p.Topic, err)
		}
		done += p.End - p.Oldest
	}
	return nil
}

// Find reads one letter.
func Find(ctx context.Context, admin Admin, topic, id string) (found *Letter, _ error) {
	name, number, _ := strings.Cut(id, "@")
	offset, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the id %q is not partition@offset", id)
	}
	partitions, err := admin.Partitions(ctx, topic)
	for _, p := range partitions {
		if p.Name == name && p.Oldest <= offset && offset < p.End {
			p.Oldest, p.End = offset, offset+1
			err = Scan(ctx, admin, p, func(m *consumer.Message) error {
				found = newLetter(p, m)
				return nil
			})
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("topic %q: %w", topic, err)
	case found == nil:
		return nil, fmt.Errorf("topic %q has no record %q", topic, id)
	}
	return found, nil
}
