package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/mistake"
	"github.com/lastcall/lastcall/internal/wait"
)

// Config describes one member of a consumer group.
type Config struct {
	// Group is the consumer group. Required.
	Group string
	// Topics are the topics to consume. At least one is required.
	Topics []Topic
	// Middleware wraps every topic's Handler. The first is the outermost. It cannot be combined with a [Batch].
	Middleware []Middleware
	// StopTimeout bounds the stop under [Consumer.Run]. Under a lifecycle.App,
	// the app's budget applies instead. Default: 20 s. At least 1 s.
	StopTimeout time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Topic says how one topic is consumed. Name, and either Handler or Batch, are required.
type Topic struct {
	Name    string
	Handler Handler
	Batch   Batch
	// Concurrency is the most handlers that run at once for this topic in this
	// process, over all its partitions. Default: 64, or 8 batches. At most 100,000.
	Concurrency int
	// Ordering defaults to [OrderByKey]. A Batch cannot have [OrderByPartition].
	Ordering Ordering
	// Timeout cancels an attempt's context, at most 2% late. Default: 1 minute.
	Timeout time.Duration
	Retry   Retry
	// Rate is the most attempts that start each second in this process. Default: no limit.
	Rate float64
	// MaxOutage is how long the topic may wait out an outage. When 16 messages fail
	// in a row, it only probes, and spends no attempts, until one succeeds or this has passed.
	// Default: five times what a message's retries last, so about half an hour, and at least 30 s. [NoBreaker] never waits.
	MaxOutage time.Duration
	// DeadLetterTopic receives messages that failed for good. On Kafka the
	// default is Name + ".dlq", and on RocketMQ the group's %DLQ% topic.
	DeadLetterTopic string
	// OnOversizedDeadLetter is given a dead letter that the broker refuses for
	// its size, to store elsewhere, one at a time. Returning nil settles the message.
	// Default: the message holds its offset and its key, and the write is tried again.
	OnOversizedDeadLetter Handler
	Buffer                Buffer
}

// NoBreaker is the [Topic.MaxOutage] that lets every failure spend an attempt.
const NoBreaker time.Duration = -1

// Ordering says which messages of a partition must run one at a time, in order.
type Ordering string

const (
	// OrderByKey orders messages that have the same key. Keyless messages are unordered.
	OrderByKey Ordering = "key"
	// OrderByPartition orders all messages of a partition, as a sarama loop does.
	OrderByPartition Ordering = "partition"
	// OrderNone runs any messages side by side.
	OrderNone Ordering = "none"
)

// Retry is the policy for nacked messages. The defaults keep trying for over six minutes.
type Retry struct {
	// Attempts is how often a message may fail before it is dead-lettered; 1
	// means no retries. Default: 12.
	Attempts int
	// Backoff is the wait after the first failure. It doubles with each further
	// one, and up to a quarter is added at random. Default: 1 s, or MaxBackoff if that is less.
	Backoff time.Duration
	// MaxBackoff is where the doubling ends. Default: 1 minute, or Backoff if that is more.
	MaxBackoff time.Duration
	// Durable makes a nacked message wait in a retry topic, where it holds no memory
	// and no offset. It needs [OrderNone]. A RocketMQ group that is not a broadcast does so without it.
	Durable bool
}

// span returns about how long a message's retries last, up to a week.
func (r Retry) span() (total time.Duration) {
	const week = 7 * 24 * time.Hour
	for retry, delay := 1, min(r.Backoff, week); retry < min(r.Attempts, 10_000) && total < week; retry++ {
		total, delay = total+delay, min(2*delay, r.MaxBackoff, week)
	}
	return total
}

// delay returns the wait after the given number of failures.
func (r Retry) delay(failures int) time.Duration {
	return wait.Backoff(r.Backoff, r.MaxBackoff, failures)
}

// Buffer bounds the unsettled messages that the process holds for a topic. Each
// partition that it owns gets an equal share, its window, and stops fetching
// while that is full. The last fetch may overshoot the window.
//
// More than four topics divide four times the defaults among them, down to an eighth each.
type Buffer struct {
	// Messages defaults to 50,000, or four times Concurrency if that is more.
	Messages int
	// Bytes counts keys, values and headers. Default: 64 MiB.
	Bytes int
}

const maxConcurrency = 100_000

// Resolve returns the configuration with its defaults, or all its mistakes. [New] calls it.
func (c Config) Resolve() (Config, error) {
	c.StopTimeout = cmp.Or(c.StopTimeout, 20*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Topics = slices.Clone(c.Topics)

	wrong := mistake.List{Prefix: "consumer: "}
	wrong.Require(c.Group != "", "Group", "Group is empty")
	wrong.Require(len(c.Topics) > 0, "Topics", "Topics is empty")
	wrong.Require(c.StopTimeout >= time.Second, "StopTimeout", "StopTimeout is %v; it must be at least 1s", c.StopTimeout)
	wrong.Require(!slices.ContainsFunc(c.Middleware, func(m Middleware) bool { return m == nil }), "Middleware", "Middleware has a nil entry")
	var inTopics []error
	seen := map[string]bool{}
	for i := range c.Topics {
		t := &c.Topics[i]
		t.setDefaults(len(c.Topics))
		wrong.Require(t.Name != "", "Topics", "Topics[%d] has no Name", i)
		wrong.Require(t.Name == "" || !seen[t.Name], "Topics", "topic %q is listed twice", t.Name)
		seen[t.Name] = true
		wrong.Require(t.Handler != nil || t.batched(), "Topics", "topic %q has no Handler", t.Name)
		wrong.Require(t.Handler == nil || !t.batched(), "Topics", "topic %q has both a Handler and a Batch", t.Name)
		inTopics = append(inTopics, c.mistakesIn(t))
	}
	return c, errors.Join(wrong.Err(), errors.Join(inTopics...))
}

func (c Config) mistakesIn(t *Topic) error {
	wrong := mistake.List{Prefix: fmt.Sprintf("consumer: topic %q: ", t.Name), Path: []string{"Topics", t.Name}}
	require := wrong.Require
	require(t.batched() || t.Batch.Size == 0 && t.Batch.Linger == 0, "Batch", "Batch has settings but no Handler")
	if t.batched() {
		require(len(c.Middleware) == 0, "Batch", "Middleware cannot wrap a Batch; wrap the other topics' handlers directly")
		require(t.Ordering != OrderByPartition, "Ordering", "with Ordering partition, every batch would have one message")
		require(t.Batch.Size > 0 && t.Batch.Size <= maxBatchSize, "Batch.Size", "Batch.Size is %d; it must be from 1 to %d", t.Batch.Size, maxBatchSize)
		require(t.Batch.Linger > 0, "Batch.Linger", "Batch.Linger is %v; it must be positive", t.Batch.Linger)
	}
	require(t.Concurrency > 0 && t.Concurrency <= maxConcurrency,
		"Concurrency", "Concurrency is %d; it must be from 1 to %d", t.Concurrency, maxConcurrency)
	require(slices.Contains([]Ordering{OrderByKey, OrderByPartition, OrderNone}, t.Ordering),
		"Ordering", "Ordering is %q; it must be key, partition or none", t.Ordering)
	require(t.Timeout >= time.Millisecond, "Timeout", "Timeout is %v; it must be at least 1ms", t.Timeout)
	require(t.Retry.Attempts > 0, "Retry.Attempts", "Retry.Attempts is %d; it must be at least 1", t.Retry.Attempts)
	require(t.Retry.Backoff > 0 && t.Retry.Backoff <= t.Retry.MaxBackoff,
		"Retry.Backoff", "Retry.Backoff is %v; it must be positive and at most Retry.MaxBackoff (%v)", t.Retry.Backoff, t.Retry.MaxBackoff)
	require(!t.Retry.Durable || t.Ordering == OrderNone, "Retry.Durable", "Retry.Durable lets later messages overtake a failed one, so it needs Ordering none")
	require(t.Rate >= 0 && t.Rate <= 1e9, "Rate", "Rate is %v; it must be positive, and at most 1e9", t.Rate)
	require(t.MaxOutage >= time.Second || t.MaxOutage == NoBreaker, "MaxOutage", "MaxOutage is %v; it must be at least 1s", t.MaxOutage)
	require(t.Name == "" || !c.deadLettersReturn(*t), "DeadLetterTopic", "its DeadLetterTopic leads back to it, so a poison message would go round for ever")
	require(t.Buffer.Messages > 0, "Buffer.Messages", "Buffer.Messages is %d; it must be positive", t.Buffer.Messages)
	require(t.Buffer.Bytes > 0, "Buffer.Bytes", "Buffer.Bytes is %d; it must be positive", t.Buffer.Bytes)
	return wrong.Err()
}

func (c Config) deadLettersReturn(t Topic) bool {
	next := t.DeadLetterTopic
	for range c.Topics {
		i := slices.IndexFunc(c.Topics, func(other Topic) bool { return other.Name == next })
		if next == t.Name || i < 0 {
			break
		}
		next = c.Topics[i].DeadLetterTopic
	}
	return next == t.Name
}

func (t *Topic) setDefaults(topics int) {
	if t.batched() {
		t.Concurrency = cmp.Or(t.Concurrency, 8)
		t.Batch.Size = cmp.Or(t.Batch.Size, 500)
		t.Batch.Linger = cmp.Or(t.Batch.Linger, 10*time.Millisecond)
	}
	t.Concurrency = cmp.Or(t.Concurrency, 64)
	t.Ordering = cmp.Or(t.Ordering, OrderByKey)
	t.Timeout = cmp.Or(t.Timeout, time.Minute)
	t.Retry.Attempts = cmp.Or(t.Retry.Attempts, 12)
	t.Retry.MaxBackoff = cmp.Or(t.Retry.MaxBackoff, max(time.Minute, t.Retry.Backoff))
	t.Retry.Backoff = cmp.Or(t.Retry.Backoff, min(time.Second, t.Retry.MaxBackoff))
	t.MaxOutage = cmp.Or(t.MaxOutage, max(5*t.Retry.span(), 30*time.Second))
	shares := min(max(topics, 4), 32)
	t.Buffer.Messages = cmp.Or(t.Buffer.Messages, max(4*50_000/shares, 4*t.Concurrency))
	t.Buffer.Bytes = cmp.Or(t.Buffer.Bytes, 4*64<<20/shares)
}
