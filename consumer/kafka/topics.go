package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/wait"
)

const (
	// headerRoom is what a dead-letter topic allows above its source's largest message.
	headerRoom = 16 << 10
	// defaultMaxMessage is Kafka's default max.message.bytes.
	defaultMaxMessage = 1048588
)

// prepareTopics checks the subscribed topics, and makes sure that their
// dead-letter topics will take a poison message when it comes.
func prepareTopics(ctx context.Context, c *cluster, subscription consumer.Subscription) (*deadLetters, error) {
	targets := map[string]string{}
	sources := map[string][]string{} // by dead-letter topic
	for _, topic := range slices.Sorted(maps.Keys(subscription.Topics)) {
		target := cmp.Or(subscription.Topics[topic], topic+".dlq")
		targets[topic], sources[target] = target, append(sources[target], topic)
	}
	names := slices.Concat(slices.Collect(maps.Keys(targets)), slices.Collect(maps.Keys(sources)))
	slices.Sort(names)
	l, err := c.describe(ctx, slices.Compact(names))
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w", err)
	}
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(targets)) {
		if err := usable(l.topics[topic], sarama.AclOperationRead); err != nil {
			errs = append(errs, fmt.Errorf("topic %q: %w", topic, err))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	for _, target := range slices.Sorted(maps.Keys(sources)) {
		if err := prepareDeadLetterTopic(ctx, c, l, target, sources[target], subscription.Logger); err != nil {
			errs = append(errs, fmt.Errorf("dead-letter topic %q: %w", target, err))
		}
	}
	if err := errors.Join(append(errs, prepareRetryTopics(ctx, c, subscription))...); err != nil {
		return nil, err
	}
	d, err := newDeadLetters(ctx, c, targets)
	if err != nil {
		return nil, fmt.Errorf("cannot register as a producer of dead letters: %w", err)
	}
	return d, nil
}

var errNoTopic = errors.New("it does not exist")

func usable(t *sarama.TopicMetadata, operation sarama.AclOperation) error {
	// A broker that does not list the allowed operations sends zero or the lowest integer.
	listed := t.TopicAuthorizedOperations > 0
	switch {
	case t.Err == sarama.ErrUnknownTopicOrPartition:
		return errNoTopic
	case t.Err == sarama.ErrTopicAuthorizationFailed, t.Err == sarama.ErrNoError && listed && t.TopicAuthorizedOperations&(1<<operation) == 0:
		return fmt.Errorf("this user lacks the %s permission on it: %w", operation.String(), sarama.ErrTopicAuthorizationFailed)
	case t.Err == sarama.ErrLeaderNotAvailable:
		return nil
	}
	return verdict(t.Err)
}

// topicForCopies describes a topic that is as durable as its sources, and returns their largest message.
func (c *cluster) topicForCopies(ctx context.Context, l layout, sources []string, retentionMillis string) (_ *sarama.TopicDetail, maxMessage int) {
	replicas, minInSync := 1, 0
	for _, source := range sources {
		for _, p := range l.topics[source].Partitions[:min(1, len(l.topics[source].Partitions))] {
			replicas = max(replicas, len(p.Replicas))
		}
		settings, _ := c.topicSettings(ctx, source) // without the permission to read them, defaults apply
		minInSync = max(minInSync, number(settings["min.insync.replicas"], 0))
		maxMessage = max(maxMessage, number(settings["max.message.bytes"], defaultMaxMessage))
	}
	settings := map[string]*string{
		"cleanup.policy": new("delete"), "retention.ms": &retentionMillis, "retention.bytes": new("-1"),
		"max.message.bytes": new(strconv.Itoa(min(maxMessage+headerRoom, math.MaxInt32))),
	}
	if minInSync > 0 {
		settings["min.insync.replicas"] = new(strconv.Itoa(min(minInSync, replicas)))
	}
	return &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: int16(replicas), ConfigEntries: settings}, maxMessage
}

// forEver is the retention.ms of a topic that keeps everything.
const forEver = "-1"

func prepareDeadLetterTopic(ctx context.Context, c *cluster, l layout, name string, sources []string, logger *slog.Logger) error {
	detail, maxMessage := c.topicForCopies(ctx, l, sources, forEver)
	err := usable(l.topics[name], sarama.AclOperationWrite)
	if errors.Is(err, errNoTopic) {
		logger.Info("creating the dead-letter topic", "topic", name, "replicas", detail.ReplicationFactor)
		return c.createTopic(ctx, l.controller, name, detail)
	}
	if err != nil {
		return err
	}

	settings, err := c.topicSettings(ctx, name)
	switch {
	case err != nil:
		logger.Warn("cannot check that the dead-letter topic is uncompacted", "topic", name, "error", err)
	case strings.Contains(settings["cleanup.policy"], "compact"):
		return errors.New("it is compacted, which would drop dead letters that share a key; set its cleanup.policy to delete")
	}
	if number(settings["retention.ms"], -1) >= 0 || number(settings["retention.bytes"], -1) >= 0 {
		logger.Warn("the dead-letter topic expires its records", "topic", name, "retention_ms", settings["retention.ms"], "retention_bytes", settings["retention.bytes"])
	}
	if limit := number(settings["max.message.bytes"], math.MaxInt); limit <= maxMessage {
		logger.Warn("the dead-letter topic has no room for its source's largest message", "topic", name, "max_message_bytes", limit, "advised", maxMessage+headerRoom)
	}
	return nil
}

func number(text string, otherwise int) int {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	return otherwise
}

func (c *cluster) topicSettings(ctx context.Context, topic string) (map[string]string, error) {
	response, err := askAny(ctx, c, (*sarama.Broker).DescribeConfigs,
		&sarama.DescribeConfigsRequest{Version: 2, Resources: []*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic}}})
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, resource := range response.Resources {
		if err := verdict(sarama.KError(resource.ErrorCode)); err != nil {
			return nil, err
		}
		for _, entry := range resource.Configs {
			settings[entry.Name] = entry.Value
		}
	}
	return settings, nil
}

// createTopic returns once the topic can be written to. Several replicas may create it at once.
func (c *cluster) createTopic(ctx context.Context, controller, name string, detail *sarama.TopicDetail) error {
	timeout := c.config.Net.DialTimeout
	response, err := call(ctx, c.link, controller, (*sarama.Broker).CreateTopics,
		sarama.NewCreateTopicsRequest(c.config.Version, map[string]*sarama.TopicDetail{name: detail}, timeout/2, false))
	if err == nil {
		if refusal := response.TopicErrors[name]; refusal != nil && refusal.Err != sarama.ErrNoError && refusal.Err != sarama.ErrTopicAlreadyExists {
			err = refusal
		}
	}
	if err != nil {
		return fmt.Errorf("it does not exist and cannot be created; create it with cleanup.policy=delete and retention.ms=%s: %w", *detail.ConfigEntries["retention.ms"], err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("it was created but has no leader"))
	defer cancel()
	for ; ctx.Err() == nil; wait.Sleep(ctx, 20*time.Millisecond) {
		l, _ := c.describe(ctx, []string{name})
		if _, led := l.leaders[partitionID{name, 0}]; led {
			return usable(l.topics[name], sarama.AclOperationWrite)
		}
	}
	return context.Cause(ctx)
}
