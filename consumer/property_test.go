package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/consumertest"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/lifecycle"
)

// A seed fixes the messages, the handlers' behaviour and the schedule of events.
// Even seeds have only graceful events; odd ones add crashes, evictions,
// outages and handlers that outlast a drain. Every third uses batches.
func TestPromisesHoldUnderRandomEvents(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			inWorld(t, 3, func(w *world) { newSimulation(w, seed).run() })
		})
	}
}

const simulatedBudget = 8 * time.Second

// simulation watches from outside the runtime: in the handlers, and between the runtime and its broker.
type simulation struct {
	*world
	seed   uint64
	faults bool
	random *rand.Rand
	stops  sync.WaitGroup

	mu       sync.Mutex
	log      map[int32][]int // message numbers by partition
	previous map[int]int     // the message before each, in its key
	runs     map[int]int
	ended    map[int]bool // succeeded or dead-lettered
	live     map[string]context.Context
	stored   map[int32]ack.Position
}

func newSimulation(w *world, seed uint64) *simulation {
	s := &simulation{
		world: w, seed: seed, faults: seed%2 == 1, random: rand.New(rand.NewPCG(seed, 0)),
		log: map[int32][]int{}, previous: map[int]int{}, runs: map[int]int{}, ended: map[int]bool{},
		live: map[string]context.Context{}, stored: map[int32]ack.Position{},
	}
	keys, last := distinctKeys(1+s.random.IntN(60)), map[string]int{}
	for n := range 400 {
		key := keys[s.random.IntN(len(keys))]
		if before, ok := last[key]; ok {
			s.previous[n] = before
		}
		last[key] = n
		w.send(key)
	}
	for _, m := range w.Messages("orders") {
		s.log[m.Partition] = append(s.log[m.Partition], number(&m))
	}
	return s
}

func (s *simulation) run() {
	workers := []*worker{s.startWorker()}
	for range 30 {
		time.Sleep(time.Duration(s.random.IntN(3000)) * time.Millisecond)
		synctest.Wait()
		i := s.random.IntN(len(workers))
		event := s.random.IntN(4)
		if s.faults {
			event = s.random.IntN(9)
		}
		switch w := workers[i]; {
		case event == 0 && len(workers) < 4:
			workers = append(workers, s.startWorker())
		case event <= 2:
			s.stops.Go(w.stop)
			workers[i] = s.startWorker()
		case event == 3:
			s.stops.Go(w.member.Revoke)
		case event == 4:
			w.member.Crash()
			s.stops.Go(w.stop)
			workers[i] = s.startWorker()
		case event == 5:
			w.member.Evict()
		case event == 6:
			s.RefuseCommits([]error{nil, errors.New("refused")}[s.random.IntN(2)])
		case event == 7:
			s.RefuseWrites("orders.dlq", []error{nil, errors.New("refused")}[s.random.IntN(2)])
		case event == 8:
			s.Freeze(true)
			s.stops.Go(w.stop)
			time.Sleep(time.Duration(s.random.IntN(10)) * time.Second)
			s.Freeze(false)
			workers[i] = s.startWorker()
		}
	}
	s.RefuseCommits(nil)
	s.RefuseWrites("orders.dlq", nil)
	s.settle()
	for _, w := range workers {
		s.stops.Go(w.stop)
	}
	s.stops.Wait()
	time.Sleep(time.Hour) // for abandoned handlers
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ended) != s.sent {
		s.Errorf("no loss: %d of %d messages ended", len(s.ended), s.sent)
	}
}

// worker is one process. It stands between its consumer and the broker.
type worker struct {
	*simulation
	consumer.Session
	consumer *consumer.Consumer
	member   *consumertest.Member

	// Guarded by simulation.mu.
	stopAt    time.Time
	left      bool
	running   map[lifecycle.Work]int
	succeeded []lifecycle.Work // since the stop began
}

func (s *simulation) startWorker() *worker {
	w := &worker{simulation: s, running: map[lifecycle.Work]int{}}
	topic := consumer.Topic{
		Name: "orders", Handler: w.handle, Concurrency: 1 + s.random.IntN(20), Timeout: 30 * time.Second,
		Retry: consumer.Retry{Attempts: 3}, Buffer: consumer.Buffer{Messages: 1 + s.random.IntN(300)},
	}
	if s.seed%3 == 0 {
		topic.Handler, topic.Batch = nil, consumer.Batch{Handler: w.handleBatch, Size: 1 + s.random.IntN(8), Linger: time.Second}
	}
	var err error
	w.consumer, err = consumer.New(w, consumer.Config{Group: "billing", Logger: slog.New(slog.DiscardHandler), Topics: []consumer.Topic{topic}})
	s.must(err)
	s.must(w.consumer.Start(s.Context(), func(error) {}))
	members := s.Members("billing")
	w.member = members[len(members)-1]
	return w
}

func (w *worker) handle(ctx context.Context, m *consumer.Message) (err error) {
	n, key, at := number(m), string(m.Key), lifecycle.Work{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset}
	w.mu.Lock()
	// A handler whose claim ended as it was starting is already cancelled.
	if ctx.Err() == nil {
		w.checkStart(n, key, at)
		w.live[key] = ctx
	}
	w.runs[n]++
	w.running[at]++
	random := rand.New(rand.NewPCG(w.seed, uint64(n<<16+w.runs[n])))
	w.mu.Unlock()

	err = errors.New("panicked")
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.running[at]--; w.running[at] == 0 {
			delete(w.running, at)
		}
		if w.live[key] == ctx {
			delete(w.live, key)
		}
		if err == nil {
			w.ended[n] = true
			if !w.stopAt.IsZero() {
				w.succeeded = append(w.succeeded, at)
			}
		}
	}()
	time.Sleep(time.Duration(1+random.IntN(900)) * time.Millisecond)
	switch dice := random.IntN(100); {
	case dice < 10:
		return errors.New("failed")
	case dice < 12:
		panic("oops")
	case dice < 15:
		return ack.DeadLetter(errors.New("poison"))
	case dice < 18:
		return ack.RetryAfter(20*time.Second, errors.New("later"))
	case dice < 20:
		return pause(ctx, time.Minute)
	case dice < 22 && w.faults:
		time.Sleep(70 * time.Second)
	}
	return nil
}

func (w *worker) handleBatch(ctx context.Context, messages []*consumer.Message) error {
	results := make(consumer.BatchErrors, len(messages))
	var all sync.WaitGroup
	for i, m := range messages {
		all.Go(func() { results[i] = guard.Call(func() error { return w.handle(ctx, m) }) })
	}
	all.Wait()
	return results
}

func (w *worker) checkStart(n int, key string, at lifecycle.Work) {
	flushesBatch := w.seed%3 == 0 // once a worker is free
	if !w.stopAt.IsZero() && time.Now().After(w.stopAt) && !flushesBatch {
		w.Errorf("order: %v started after the pause", at)
	}
	if w.ended[n] && !w.faults || w.committed(at) {
		w.Errorf("no repeats: %v ran again", at)
	}
	if before, ok := w.previous[n]; ok && !w.ended[before] {
		w.Errorf("key order: message %d started before %d had ended", n, before)
	}
	if other := w.live[key]; other != nil && other.Err() == nil {
		w.Errorf("key order: %v overlaps a live handler of its key", at)
	}
}

func (s *simulation) committed(at lifecycle.Work) bool {
	return ack.Resume(s.stored[at.Partition]).NextUnsettled(at.Offset) != at.Offset
}

func (w *worker) stop() {
	began := time.Now()
	w.mu.Lock()
	w.stopAt = began
	w.mu.Unlock()
	budget, release := lifecycle.NewBudget(simulatedBudget)
	defer release()
	summary, _ := w.consumer.Stop(budget)

	w.mu.Lock()
	defer w.mu.Unlock()
	if took := time.Since(began); took >= simulatedBudget || !w.left {
		w.Errorf("on time: the stop took %v; left: %v", took, w.left)
	}
	for at := range w.running {
		if !slices.Contains(summary.Abandoned, at) {
			w.Errorf("truthful: %v still runs, and %+v does not say so", at, summary)
		}
	}
	for _, at := range w.succeeded {
		reported := slices.Contains(slices.Concat(summary.Abandoned, summary.Interrupted), at) ||
			slices.ContainsFunc(summary.Uncommitted, func(u lifecycle.Work) bool { return u.Partition == at.Partition })
		if !w.committed(at) && !reported {
			w.Errorf("truthful: %v succeeded but is not committed, and %+v does not say so", at, summary)
		}
	}
	if !w.faults && (!summary.Committed || len(summary.Abandoned) > 0) {
		w.Errorf("a stop without faults reported %+v", summary)
	}
}

func (w *worker) Connect(ctx context.Context, s consumer.Subscription) (_ consumer.Session, err error) {
	w.Session, err = w.Broker.Connect(ctx, s)
	return w, err
}

func (w *worker) DeadLetter(ctx context.Context, m consumer.Message) error {
	err := w.Session.DeadLetter(ctx, m)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.ended[number(&m)] = true
	}
	return err
}

func (w *worker) Commit(ctx context.Context, commits []consumer.Commit) []error {
	w.mu.Lock()
	left := w.left
	w.mu.Unlock()
	verdicts := w.Session.Commit(ctx, commits)
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, c := range commits {
		if verdicts[i] != nil {
			continue
		}
		before, after := ack.Resume(w.stored[c.Partition]), ack.Resume(c.Position)
		for offset, n := range w.log[c.Partition] {
			o, at := int64(offset), fmt.Sprintf("%d@%d", c.Partition, offset)
			switch settled := after.NextUnsettled(o) != o; {
			case settled && !w.ended[n]:
				w.Errorf("no loss: %s was committed before it had ended", at)
			case !settled && before.NextUnsettled(o) != o:
				w.Errorf("no repeats: a commit unsettled %s", at)
			}
		}
		if left {
			w.Errorf("order: a commit followed the leave")
		}
		w.stored[c.Partition] = c.Position
	}
	return verdicts
}

func (w *worker) Leave(ctx context.Context) error {
	w.mu.Lock()
	w.left = true
	w.mu.Unlock()
	return w.Session.Leave(ctx)
}
