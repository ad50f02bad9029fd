package kafka

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

// A group has retry topics of its own for each topic: one for replayed dead letters, and one for each tier of delays.

type tier struct {
	kind    string
	longest time.Duration
}

// tiers keep long delays from filling the window in front of short ones.
var tiers = []tier{{"retry-1m", time.Minute}, {"retry-15m", 15 * time.Minute}, {"retry-long", 7 * 24 * time.Hour}}

const (
	replayKind     = "replay"
	retryRetention = 30 * 24 * time.Hour
)

var illegalInTopic = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// retryTopic returns a legal name, whatever the group's. The format is in docs/formats.md.
func retryTopic(topic, kind, group string) string {
	const longest = 249
	name := topic + "." + kind + "." + group
	if legal := illegalInTopic.ReplaceAllString(name, "_"); legal != name || len(name) > longest {
		return fmt.Sprintf("%s-%08x", legal[:min(len(legal), longest-9)], crc32.ChecksumIEEE([]byte(name)))
	}
	return name
}

// retryTopics maps every name that the group's retry topics can have to its source.
func retryTopics(subscription consumer.Subscription) map[string]string {
	sources := map[string]string{}
	for topic := range subscription.Topics {
		sources[retryTopic(topic, replayKind, subscription.Group)] = topic
		for _, t := range tiers {
			sources[retryTopic(topic, t.kind, subscription.Group)] = topic
		}
	}
	return sources
}

func prepareRetryTopics(ctx context.Context, c *cluster, subscription consumer.Subscription) error {
	for _, source := range subscription.DurableRetry {
		for _, t := range tiers {
			name := retryTopic(source, t.kind, subscription.Group)
			if err := c.ensureTopic(ctx, name, source, strconv.FormatInt(retryRetention.Milliseconds(), 10)); err != nil {
				return fmt.Errorf("retry topic %q: %w", name, err)
			}
		}
	}
	return nil
}

// ensureTopic creates a topic for copies of source's messages, unless it exists.
func (c *cluster) ensureTopic(ctx context.Context, name, source, retentionMillis string) error {
	l, err := c.describe(ctx, []string{name, source})
	if err != nil {
		return err
	}
	if err = usable(l.topics[name], sarama.AclOperationWrite); errors.Is(err, errNoTopic) {
		detail, _ := c.topicForCopies(ctx, l, []string{source}, retentionMillis)
		return c.createTopic(ctx, l.controller, name, detail)
	}
	return err
}

func (s *session) Requeue(ctx context.Context, _ *consumer.Claim, m consumer.Message, delay time.Duration) error {
	i := slices.IndexFunc(tiers, func(t tier) bool { return delay <= t.longest+t.longest/4 }) // with room for the jitter
	if i < 0 || !slices.Contains(s.durableRetry, m.Topic) {
		return errors.ErrUnsupported
	}
	m.Topic, m.Time = retryTopic(m.Topic, tiers[i].kind, s.group), time.Now()
	return s.deadLetters.publish(ctx, m)
}

func (s *session) Requeues(topic string) bool { return slices.Contains(s.durableRetry, topic) }

// findRetryTopics subscribes to those that exist. A member of another kind that leads the group might fail on one that does not.
func (s *session) findRetryTopics(ctx context.Context) {
	l, err := s.cluster.describe(ctx, slices.Collect(maps.Keys(s.retryOf)))
	if err != nil {
		return // reported elsewhere
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, t := range l.topics {
		if usable(t, sarama.AclOperationRead) == nil && !slices.Contains(s.topics, name) {
			s.topics = slices.Sorted(slices.Values(append(slices.Clone(s.topics), name)))
			s.rejoin()
		}
	}
}

func (s *session) watchRetryTopics() {
	for wait.Sleep(s.ctx, 5*time.Second) {
		s.findRetryTopics(s.ctx)
	}
}
