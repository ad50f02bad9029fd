package operator

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/time/rate"

	"github.com/lastcall/lastcall/consumer"
)

// Replay sends copies of dead letters back. It keeps no state of its own: each
// copy names its letter, and a run skips the letters that its target's copies name.
type Replay struct {
	Selection
	// Assume fills in the origin and the group of letters that name none.
	Assume Target
	// AllGroups publishes to the origin topic, and then notes that. A kill between the two repeats one batch.
	AllGroups bool
	DryRun    bool
	// Rate is in letters a second. Zero is no limit.
	Rate float64
	// Checking, if set, is called often while earlier replays are read, with their number so far.
	Checking func(found int)
	// Failed, if set, is told of each letter that cannot be replayed.
	Failed func(*Letter, error)
}

// Outcome counts the selected letters. In a dry run, Replayed has those that would be.
type Outcome struct {
	Replayed int `json:"replayed"`
	Already  int `json:"already_replayed"`
	Failed   int `json:"failed"`
}

const (
	batchLetters = 500
	// largeLetter is the size from which a letter goes alone, so that a refusal for its size names it and stops no other.
	largeLetter = 64 << 10
	// noGroup keeps the notes of letters that have no group.
	noGroup = "lastcall"
)

// Run returns what it did, after an error too. When ctx ends it finishes the batch that is being written.
func (r Replay) Run(ctx context.Context, admin Admin) (Outcome, error) {
	run := &replaying{Replay: r, admin: admin, targets: map[Target]*destination{}, size: batchLetters, pace: rate.NewLimiter(rate.Inf, 0)}
	if r.Rate > 0 {
		run.size = int(min(max(r.Rate/10, 1), batchLetters))
		run.pace = rate.NewLimiter(rate.Limit(r.Rate), run.size)
	}
	err := r.Each(ctx, admin, func(l *Letter) error { return run.add(ctx, l) })
	if err == nil {
		err = run.flush(ctx)
	}
	return run.outcome, err
}

type replaying struct {
	Replay
	admin   Admin
	pace    *rate.Limiter
	targets map[Target]*destination
	outcome Outcome
	// size is the most letters that wait, over all destinations.
	size, waiting int
}

type destination struct {
	Target
	// unusable says why nothing can go here.
	unusable error
	// earlier is sorted. Digests keep a million replays in 16 MB.
	earlier []digest
	batch   []*Letter
}

type digest [16]byte

func digestOf(id []byte) digest {
	sum := sha256.Sum256(id)
	return digest(sum[:16])
}

func compareDigests(a, b digest) int { return bytes.Compare(a[:], b[:]) }

func (r *replaying) add(ctx context.Context, l *Letter) error {
	to := Target{cmp.Or(l.Origin, r.Assume.Topic), cmp.Or(l.Group, r.Assume.Group)}
	if r.AllGroups {
		to.Group = cmp.Or(to.Group, noGroup)
	}
	d, err := r.destination(ctx, to)
	if err != nil {
		return err
	}
	switch _, done := slices.BinarySearchFunc(d.earlier, digestOf(l.replayID()), compareDigests); {
	case d.unusable != nil:
		r.fail(l, d.unusable)
	case done:
		r.outcome.Already++
	case r.DryRun:
		r.outcome.Replayed++
	case sizeOf(l.Message) >= largeLetter:
		if err := r.flush(ctx); err != nil {
			return err
		}
		d.batch = append(d.batch, l)
		return r.flush(ctx)
	default:
		l.Message = new(l.Message.Clone()) // or a filter's few matches would each pin a whole fetch
		d.batch = append(d.batch, l)
		if r.waiting++; r.waiting >= r.size {
			return r.flush(ctx)
		}
	}
	return nil
}

func (r *replaying) destination(ctx context.Context, to Target) (*destination, error) {
	if d := r.targets[to]; d != nil {
		return d, nil
	}
	d := &destination{Target: to}
	r.targets[to] = d
	switch {
	case to.Topic == "":
		d.unusable = errors.New("it names no origin; give --assume-origin")
	case to.Group == "":
		d.unusable = errors.New("it names no group; give --assume-group or --all-groups")
	default:
		if _, err := r.admin.Partitions(ctx, to.Topic); errors.Is(err, ErrNoTopic) {
			d.unusable = fmt.Errorf("its origin %q: %w", to.Topic, err)
		}
	}
	if d.unusable != nil {
		return d, nil
	}
	err := r.admin.Replayed(ctx, to, r.DryRun, func(id []byte) {
		if d.earlier = append(d.earlier, digestOf(id)); r.Checking != nil {
			r.Checking(len(d.earlier))
		}
	})
	if err != nil {
		return nil, fmt.Errorf("reading the earlier replays to group %q: %w", to.Group, err)
	}
	slices.SortFunc(d.earlier, compareDigests)
	return d, nil
}

func (r *replaying) fail(l *Letter, err error) {
	if r.outcome.Failed++; r.Failed != nil {
		r.Failed(l, err)
	}
}

func (r *replaying) flush(ctx context.Context) error {
	r.waiting = 0
	for _, d := range r.targets {
		if len(d.batch) == 0 {
			continue
		}
		if err := r.pace.WaitN(ctx, len(d.batch)); err != nil {
			return err
		}
		switch err := r.write(context.WithoutCancel(ctx), d); {
		case err == nil:
			r.outcome.Replayed += len(d.batch)
		case len(d.batch) == 1 && errors.Is(err, consumer.ErrTooLarge):
			r.fail(d.batch[0], err)
		default:
			return fmt.Errorf("replaying from %s on: %w", d.batch[0].ID, err)
		}
		d.batch = nil
	}
	return nil
}

func (r *replaying) write(ctx context.Context, d *destination) error {
	copies := make([]consumer.Message, len(d.batch))
	for i, l := range d.batch {
		copies[i] = l.copyFor(d.Topic)
	}
	if !r.AllGroups {
		return r.admin.Redeliver(ctx, d.Target, copies)
	}
	// Without a place for the notes, each run would publish this batch again.
	if err := r.admin.Note(ctx, d.Target, nil); err != nil {
		return err
	}
	if err := r.admin.Publish(ctx, copies...); err != nil {
		return err
	}
	notes := make([]consumer.Message, len(d.batch))
	for i, l := range d.batch {
		notes[i].Headers = []consumer.Header{{Key: consumer.HeaderReplayOf, Value: l.replayID()}, {Key: consumer.HeaderReplayNote, Value: []byte("1")}}
	}
	return r.admin.Note(ctx, d.Target, notes)
}

// copyFor leaves the time to the publisher, since retention counts from it.
func (l *Letter) copyFor(topic string) consumer.Message {
	headers := slices.DeleteFunc(slices.Clone(l.Message.Headers), func(h consumer.Header) bool {
		switch h.Key {
		case consumer.HeaderVersion, consumer.HeaderGroup, consumer.HeaderAttempts, consumer.HeaderFailedAt, consumer.HeaderError,
			consumer.HeaderReplayOf, consumer.HeaderReplayNote:
			return true
		}
		return false
	})
	headers = append(headers, consumer.Header{Key: consumer.HeaderReplayOf, Value: l.replayID()})
	return consumer.Message{Topic: topic, Key: l.Message.Key, Value: l.Message.Value, Headers: headers}
}

func sizeOf(m *consumer.Message) int {
	n := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}
