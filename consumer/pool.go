package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// pool runs one topic's handlers. Its mutex also guards the topic's claims, so
// a worker settles one message and takes the next under a single lock.
type pool struct {
	Topic
	born      time.Time
	logs      throttle
	spanName  string
	processed []metric.RecordOption
	// oversizedTurn holds a token while OnOversizedDeadLetter runs.
	oversizedTurn chan struct{}

	mu     sync.Mutex
	now    time.Time // as read for the attempt that is being started
	spare  queue     // of blank jobs; dropped at each tick
	owned  map[*Claim]struct{}
	window Buffer // each owned partition's share of the buffer
	counts counts
	gates
	// Claims with messages to run take turns, so that one partition's backlog does not starve another.
	firstTurn, lastTurn *Claim

	workers  map[*worker]struct{}
	sleeping int
	// waking is set while a worker is on its way. Each worker that finds more
	// work wakes one more, so quick handlers occupy few goroutines, and slow
	// ones reach the full concurrency.
	waking bool
	wakeUp sync.Cond
	closed bool
}

// worker is one goroutine of a pool.
type worker struct {
	// These describe the running attempt. jobs is empty between attempts, and has several only for a batch.
	jobs  []*job
	claim *Claim
	ctx   context.Context
}

func newPool(t Topic) *pool {
	p := &pool{Topic: t, born: time.Now(), oversizedTurn: make(chan struct{}, 1), owned: map[*Claim]struct{}{}, workers: map[*worker]struct{}{}}
	p.spanName, p.limiter = "process "+t.Name, newLimiter(t.Rate)
	p.wakeUp.L = &p.mu
	return p
}

// divideBuffer follows a change in the number of owned partitions.
func (p *pool) divideBuffer() {
	shares := max(len(p.owned), 1)
	p.window = Buffer{Messages: max(p.Buffer.Messages/shares, 1), Bytes: max(p.Buffer.Bytes/shares, 1)}
}

func (p *pool) enqueue(c *Claim) {
	c.scheduled = true
	if p.firstTurn == nil {
		p.firstTurn = c
	} else {
		p.lastTurn.nextTurn = c
	}
	p.lastTurn = c
}

// wakeWorker brings in one more worker if there is work and the concurrency allows.
func (p *pool) wakeWorker() {
	switch {
	case p.waking || p.firstTurn == nil:
	case p.sleeping > 0:
		p.waking = true
		p.sleeping--
		p.wakeUp.Signal()
	case len(p.workers) < p.Concurrency:
		p.waking = true
		w := new(worker)
		p.workers[w] = struct{}{}
		go p.work(w)
	}
}

func (p *pool) work(w *worker) {
	defer p.retire(w)
	p.mu.Lock()
	p.waking = false
	for p.take(w) {
		p.mu.Unlock()

		var err error
		if o := &w.claim.consumer.observer; o.T == nil {
			err = p.call(w.ctx, w.jobs)
		} else {
			err = o.process(p, w)
		}
		if err != nil {
			w.claim.fail(w, err)
			p.mu.Lock()
			continue
		}

		p.mu.Lock()
		for _, j := range w.jobs {
			w.claim.succeed(j)
		}
		w.claim.endAttempt(w)
	}
	p.mu.Unlock()
}

func (p *pool) call(ctx context.Context, jobs []*job) error {
	if !p.batched() {
		return p.Handler(ctx, jobs[0].nextAttempt(new(Message)))
	}
	copies, messages := make([]Message, len(jobs)), make([]*Message, len(jobs))
	for i, j := range jobs {
		messages[i] = j.nextAttempt(&copies[i])
	}
	return p.Batch.Handler(ctx, messages)
}

// take waits for a message and gives it to w. It reports false once the pool is closed.
func (p *pool) take(w *worker) bool {
	for !p.closed {
		c := p.firstTurn
		if c == nil {
			p.sleeping++
			p.wakeUp.Wait()
			p.waking = false
			continue
		}
		p.firstTurn, c.nextTurn, c.scheduled = c.nextTurn, nil, false
		p.now = p.born.Add(time.Since(p.born)) // half the cost of time.Now
		if p.batched() {
			w.jobs = c.nextBatch(w.jobs)
		} else if j := c.next(); j != nil {
			w.jobs = append(w.jobs, j)
		}
		if len(w.jobs) > 0 {
			w.claim, w.ctx = c, c.attemptContext()
			c.running += len(w.jobs)
			c.schedule()
			p.wakeWorker()
			return true
		}
	}
	return false
}

// retire ends a worker. If a handler ended it, by a panic or runtime.Goexit,
// that attempt fails and another worker takes its place.
func (p *pool) retire(w *worker) {
	panicked := recover()
	if len(w.jobs) > 0 {
		err := errors.New("handler ended its goroutine")
		if panicked != nil {
			err = fmt.Errorf("panic: %v", panicked)
		}
		if p.logs.allow() {
			w.claim.logger.Error("handler panicked", "offset", w.jobs[0].message.Offset, "error", errorText(err), "stack", string(debug.Stack()))
		}
		w.claim.fail(w, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.workers, w)
	p.wakeWorker()
}

// runningJobs returns the attempts under way for a claim.
func (p *pool) runningJobs(c *Claim) []*job {
	if c.running == 0 {
		return nil
	}
	var jobs []*job
	for w := range p.workers {
		if w.claim == c {
			jobs = append(jobs, w.jobs...)
		}
	}
	return jobs
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed, p.firstTurn = true, nil
	p.wakeUp.Broadcast()
}
