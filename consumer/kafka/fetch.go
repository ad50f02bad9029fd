package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// fetcher runs one fetch loop for each broker that leads an owned partition.
// Each request asks only for the partitions that have room, so pausing is exact
// and a slow partition never holds up its neighbours.
type fetcher struct {
	session *session
	wake    signal

	mu       sync.Mutex
	homeless []*partition // waiting to learn their leader
}

func newFetcher(s *session) *fetcher { return &fetcher{session: s, wake: newSignal()} }

func (f *fetcher) add(partitions ...*partition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.homeless = append(f.homeless, partitions...)
	f.wake.raise()
}

// failed makes a partition look for its leader again after a pause.
func (f *fetcher) failed(p *partition, err error) {
	delay, report := p.retry.failed()
	if report && f.session.ctx.Err() == nil {
		f.session.logger.Warn("cannot fetch; retrying", "topic", p.id.topic, "partition", p.id.partition, "error", err)
	}
	p.claim.Fetched(0, err)
	p.retryAt = time.Now().Add(delay)
	f.add(p)
}

// takeDue removes the partitions whose pause is over, and says when the next will be.
func (f *fetcher) takeDue() (due []*partition, next time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	next = time.Hour
	f.homeless = slices.DeleteFunc(f.homeless, func(p *partition) bool {
		if wait := time.Until(p.retryAt); wait > 0 {
			next = min(next, wait)
			return false
		}
		if !p.closing.Load() {
			due = append(due, p)
		}
		return true
	})
	return due, next
}

// route hands each partition to the loop of its leader.
func (f *fetcher) route() {
	s := f.session
	sources := map[string]*source{}
	for s.ctx.Err() == nil {
		due, next := f.takeDue()
		if len(due) == 0 {
			f.wake.wait(s.ctx, next)
			continue
		}
		ids := make([]partitionID, len(due))
		for i, p := range due {
			ids[i] = p.id
		}
		layout, err := s.cluster.describe(s.ctx, topicsOf(ids))
		arrivals := map[string][]*partition{}
		for _, p := range due {
			switch leader, ok := layout.leaders[p.id]; {
			case err != nil:
				f.failed(p, err)
			case !ok:
				f.failed(p, cmp.Or(verdict(layout.topics[p.id.topic].Err), error(sarama.ErrLeaderNotAvailable)))
			default:
				p.epoch = leader.epoch
				arrivals[leader.addr] = append(arrivals[leader.addr], p)
			}
		}
		for addr, partitions := range arrivals {
			if sources[addr] == nil {
				sources[addr] = &source{session: s, addr: addr, wake: newSignal(), link: newLink(s.config, s.config.Consumer.MaxWaitTime+s.config.Net.ReadTimeout)}
				s.tasks.Go(sources[addr].run)
			}
			sources[addr].add(partitions)
		}
	}
}

// source is the fetch loop of one broker.
type source struct {
	session *session
	addr    string
	link    *link
	wake    signal
	decoder decoder

	mu       sync.Mutex
	arrivals []*partition
}

func (s *source) add(partitions []*partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range partitions {
		p.source.Store(s)
	}
	s.arrivals = append(s.arrivals, partitions...)
	s.wake.raise()
}

func (s *source) run() {
	defer s.link.close()
	ctx := s.session.ctx
	var partitions []*partition
	for ctx.Err() == nil {
		s.mu.Lock()
		partitions, s.arrivals = append(partitions, s.arrivals...), nil
		s.mu.Unlock()
		partitions = slices.DeleteFunc(partitions, func(p *partition) bool { return p.closing.Load() })

		request, asked := s.request(partitions)
		if len(asked) == 0 {
			s.wake.wait(ctx, peekInterval)
			continue
		}
		response, err := call(ctx, s.link, s.addr, (*sarama.Broker).Fetch, request)
		if err == nil {
			err = verdict(sarama.KError(response.ErrorCode))
		} else {
			s.session.cluster.demote(s.addr)
		}
		partitions = slices.DeleteFunc(partitions, func(p *partition) bool {
			size, wasAsked := asked[p]
			if !wasAsked {
				return false
			}
			err := err
			if err == nil {
				err = s.deliver(p, response.GetBlock(p.id.topic, p.id.partition), size)
			}
			if err != nil {
				s.recover(p, err)
			}
			return err != nil
		})
	}
}

// peekInterval is how often a partition without room is asked for its end alone.
const peekInterval = 5 * time.Second

// request asks for the partitions that have room, and returns the bytes asked of each: zero for a peek.
func (s *source) request(partitions []*partition) (*sarama.FetchRequest, map[*partition]int) {
	config := s.session.config.Consumer
	request := &sarama.FetchRequest{
		Version: 11, Isolation: config.IsolationLevel, SessionEpoch: -1,
		MinBytes: config.Fetch.Min, MaxBytes: config.Fetch.MaxBytes, MaxWaitTime: int32(config.MaxWaitTime.Milliseconds()),
	}
	asked := map[*partition]int{}
	for _, p := range partitions {
		room := p.claim.Room()
		if room == 0 {
			// A window that has just filled may empty at any moment. It should
			// not then wait for a long poll of its idle neighbours.
			if p.fullAt.IsZero() {
				p.fullAt = time.Now()
			}
			request.MaxWaitTime = min(request.MaxWaitTime, 1+int32(min(time.Since(p.fullAt), time.Minute).Milliseconds()/2))
			if time.Since(p.askedAt) >= peekInterval {
				asked[p], p.askedAt = 0, time.Now()
				request.AddBlock(p.id.topic, p.id.partition, p.offset, 1, p.epoch)
			}
			continue
		}
		p.fullAt, p.askedAt = time.Time{}, time.Now()
		asked[p] = max(min(room, int(config.Fetch.Default)), p.minFetch, 1024)
		request.AddBlock(p.id.topic, p.id.partition, p.offset, int32(asked[p]), p.epoch)
	}
	return request, asked
}

func (s *source) deliver(p *partition, block *sarama.FetchResponseBlock, asked int) error {
	if block == nil { // a quota throttles the client; sarama waits as the broker asks
		return nil
	}
	if block.Err != sarama.ErrNoError {
		return block.Err
	}
	config := s.session.config.Consumer
	end := block.HighWaterMarkOffset
	if config.IsolationLevel == sarama.ReadCommitted {
		end = block.LastStableOffset
	}
	if p.claim.Fetched(end, nil); asked == 0 {
		return nil
	}
	messages, next := s.decoder.decode(p.id, block, p.offset)
	if len(messages) > 0 {
		next = max(next, p.claim.Deliver(messages))
		s.decoder.reset()
	}
	if next > p.offset {
		p.claim.Skip(next)
	}
	if next == p.offset && next < end {
		// The next batch is larger than what was asked for.
		p.minFetch = min(2*asked, max(int(config.Fetch.MaxBytes), int(config.Fetch.Default)))
	} else {
		p.minFetch = min(p.minFetch, int(config.Fetch.Default))
	}
	p.offset = next
	p.retry.succeeded()
	return nil
}

// recover deals with a partition's failed fetch, and takes it away from this source.
func (s *source) recover(p *partition, err error) {
	switch {
	case errors.Is(err, sarama.ErrTopicAuthorizationFailed):
		s.session.fail(fmt.Errorf("this user may not read topic %q: %w", p.id.topic, err))
	case errors.Is(err, sarama.ErrOffsetOutOfRange):
		s.session.tasks.Go(func() { s.session.outOfRange(p) })
	default:
		s.session.fetcher.failed(p, err)
	}
}

// outOfRange applies the policy for a position that is no longer in the log.
func (s *session) outOfRange(p *partition) {
	oldest, oldestErr := s.cluster.logOffsets(s.ctx, []partitionID{p.id}, sarama.OffsetOldest)
	newest, newestErr := s.cluster.logOffsets(s.ctx, []partitionID{p.id}, sarama.OffsetNewest)
	first, end := oldest[p.id], newest[p.id]
	logger := s.logger.With("topic", p.id.topic, "partition", p.id.partition)
	switch {
	case oldestErr != nil || newestErr != nil || first <= p.offset && p.offset <= end:
		s.fetcher.failed(p, cmp.Or(oldestErr, newestErr, error(sarama.ErrOffsetOutOfRange)))
	case s.halt:
		s.fail(fmt.Errorf("%v: the position is %d, but the log runs from %d to %d: %w", p.id, p.offset, first, end, sarama.ErrOffsetOutOfRange))
	case p.offset < first:
		logger.Error("records were deleted before they were consumed; skipping them", "first_skipped", p.offset, "last_skipped", first-1)
		p.offset = first
		p.claim.Skip(first)
		s.fetcher.add(p)
	default:
		logger.Error("the position is beyond the end of the log; starting again at the oldest record", "position", p.offset, "oldest", first, "end", end)
		s.restart(p, first)
	}
}
