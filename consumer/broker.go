package consumer

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/ack"
)

// Publisher writes messages durably. Handlers use one to send messages on.
type Publisher interface {
	// Publish writes each message's key, value, headers and time to its Topic,
	// and returns nil only once the broker has confirmed them all. Messages of
	// one key keep their order. After an error any of them may have been written.
	Publish(ctx context.Context, messages ...Message) error
}

// PublishCloser is what a broker's NewPublisher returns. It is safe for concurrent use.
// Register it as a resource of the app, so that it closes after the handlers that use it.
type PublishCloser interface {
	Publisher
	// Close waits at most 5 s for the calls of Publish that are under way, fails any that are left, and disconnects.
	Close() error
}

// ErrTooLarge is matched by the error for a message, or commit metadata, that
// the broker refuses for its size.
var ErrTooLarge = errors.New("too large for the broker")

// Broker is what an adapter such as kafka.Broker gives to [New]. The rest of
// this file matters only to those who write adapters; consumertest.TestBroker checks one.
type Broker interface {
	// Connect checks that the subscription can work: addresses, credentials,
	// topics and dead-letter topics. ctx bounds only this call.
	Connect(ctx context.Context, s Subscription) (Session, error)
}

// Subscription is what a consumer asks of its broker.
type Subscription struct {
	Group string
	// Topics maps each topic to its dead-letter topic, or to "" for the adapter's default.
	Topics map[string]string
	// DurableRetry lists those of them that have [Retry.Durable].
	DurableRetry []string
	Logger       *slog.Logger
}

// Session is one member of a group. The adapter decides who owns which
// partition and moves bytes; everything else is the runtime's.
type Session interface {
	// System is the broker's name in telemetry, such as "kafka".
	System() string
	// Consume joins the group and calls assign for each partition that it
	// gains, after the previous owner has let go. assign returns nil once the
	// consumer is stopping. Consume outlasts outages. It returns nil after
	// Leave, or earlier with an error that retrying cannot mend.
	Consume(assign func(Assignment) *Claim) error
	// Commit tries once to store the positions, and returns the broker's
	// verdict on each. It refuses those of claims that the member has lost.
	// Calls do not overlap.
	Commit(ctx context.Context, commits []Commit) []error
	// DeadLetter writes m to the dead-letter topic of m.Topic, and returns nil
	// only once the broker has confirmed it.
	DeadLetter(ctx context.Context, m Message) error
	// Leave gives up the membership and closes every connection. It returns
	// when ctx ends, whatever hangs.
	Leave(ctx context.Context) error
}

// Requeuer is a [Session] whose broker can deliver a message again later. The
// runtime uses it for nacked messages that have no order to keep.
type Requeuer interface {
	// Requeues reports whether it does so for the topic. It must be quick.
	Requeues(topic string) bool
	// Requeue returns nil only once the broker has confirmed its copy. m has headers by which
	// the runtime itself keeps the delay and counts the attempts, for a broker that does neither.
	// After an error, such as [errors.ErrUnsupported], the message is retried in place.
	Requeue(ctx context.Context, claim *Claim, m Message, delay time.Duration) error
}

// Assignment is a partition that a member has gained.
type Assignment struct {
	Topic     string
	Partition int32
	// RetryOf is set for a partition of a retry topic, to the topic whose messages it has.
	RetryOf string
	// Position is the one that the broker has stored. Delivery starts at its offset.
	Position ack.Position
	// OffsetOnly says that the broker stores no metadata, only an offset and a mark. A drain then also runs
	// the waiting messages below the highest that has started.
	OffsetOnly bool
	// Held reports whether the member's lease on the partition still runs. It
	// is asked before each attempt, so that a process that was frozen starts nothing.
	Held func(now time.Time) bool
	// Wake is called when [Claim.Room] is no longer zero.
	// Held and Wake must be quick, and must not call the claim.
	Wake func()
}

// Commit is a position to store for a claim.
type Commit struct {
	Claim     *Claim
	Topic     string
	Partition int32
	Position  ack.Position
}
