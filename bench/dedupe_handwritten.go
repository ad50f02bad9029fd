package main

import (
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"sync"

	"github.com/IBM/sarama"
	"github.com/jmoiron/sqlx"
)

// applyByHand has one worker for each of the pool's connections.
func applyByHand(ctx context.Context, s subscription, d dialect, pool *sqlx.DB) error {
	group, err := sarama.NewConsumerGroup([]string{s.addr}, s.group, peerConfig())
	if err != nil {
		return err
	}
	lasting := context.WithoutCancel(ctx) // a stop lets running transactions end
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	var once sync.Once
	workers := &workerPool{size: pool.Stats().MaxOpenConnections, handle: func(value []byte) error {
		err := transactByHand(lasting, d, pool, value)
		if err != nil {
			once.Do(func() { failure = err })
			stop()
			return err
		}
		return s.handle(value)
	}}
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{s.topic}, workers)
	}
	return errors.Join(failure, err, group.Close())
}

func transactByHand(ctx context.Context, d dialect, pool *sqlx.DB, value []byte) error {
	var p payment
	if err := json.Unmarshal(value, &p); err != nil {
		return err
	}
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	result, err := tx.ExecContext(ctx, d.insertID, p.EventID)
	if err != nil {
		return err
	}
	if inserted, err := result.RowsAffected(); err != nil || inserted == 0 {
		return err
	}
	if _, err := tx.ExecContext(ctx, d.insertEntry, p.EventID, p.Account, p.Amount); err != nil {
		return err
	}
	return tx.Commit()
}

// workerPool is a sarama handler that gives each key to one worker. It marks an
// offset once all before it are done. handle must end the session if it fails.
type workerPool struct {
	size    int
	handle  func(value []byte) error
	queues  []chan task
	running sync.WaitGroup
}

type task struct {
	message  *sarama.ConsumerMessage
	progress *progress
}

// progress is a partition's. It relies on offsets without gaps.
type progress struct {
	sync.Mutex
	next int64
	done map[int64]bool
}

func (w *workerPool) Setup(session sarama.ConsumerGroupSession) error {
	const queueSize = 256 // so that one busy worker seldom starves the others
	w.queues = make([]chan task, w.size)
	for i := range w.queues {
		queue := make(chan task, queueSize)
		w.queues[i] = queue
		w.running.Go(func() {
			for t := range queue {
				if session.Context().Err() == nil && w.handle(t.message.Value) == nil {
					t.progress.finish(session, t.message)
				}
			}
		})
	}
	return nil
}

func (w *workerPool) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	var p *progress
	for m := range claim.Messages() {
		if session.Context().Err() != nil {
			break
		}
		if p == nil {
			p = &progress{next: m.Offset, done: map[int64]bool{}}
		}
		w.queues[crc32.ChecksumIEEE(m.Key)%uint32(w.size)] <- task{m, p}
	}
	return nil
}

func (w *workerPool) Cleanup(sarama.ConsumerGroupSession) error {
	for _, queue := range w.queues {
		close(queue)
	}
	w.running.Wait()
	return nil
}

func (p *progress) finish(session sarama.ConsumerGroupSession, m *sarama.ConsumerMessage) {
	p.Lock()
	defer p.Unlock()
	if m.Offset != p.next {
		p.done[m.Offset] = true
		return
	}
	for p.next++; p.done[p.next]; p.next++ {
		delete(p.done, p.next)
	}
	session.MarkOffset(m.Topic, m.Partition, p.next, "")
}
