package kafka_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

var compacted = map[string]string{"cleanup.policy": "compact", "segment.ms": "50"}

func idempotent(c *sarama.Config) { c.Producer.Idempotent = true }

// batches returns what one fetch from partition 0 holds.
func (f *fixture) batches(offset int64, size int32) []*sarama.Records {
	f.t.Helper()
	leader, err := f.client.Leader(f.name, 0)
	must(f.t, err)
	request := &sarama.FetchRequest{Version: 4, MaxBytes: size}
	request.AddBlock(f.name, 0, offset, size, -1)
	response, err := leader.Fetch(request)
	must(f.t, err)
	return response.GetBlock(f.name, 0).RecordsSet
}

// compactTo writes filler, since only closed segments are compacted, until that many other records are left.
func (f *fixture) compactTo(survivors int) {
	f.t.Helper()
	eventually(f.t, "compaction", func() bool {
		f.fillKeyed(-1, 0, sharing("filler", -1))
		time.Sleep(100 * time.Millisecond)
		left := 0
		for offset := int64(0); offset < f.end(f.name); {
			offset++
			for _, set := range f.batches(offset-1, 1<<20) {
				offset = set.RecordBatch.LastOffset() + 1
				for _, r := range set.RecordBatch.Records {
					if string(r.Key) != "filler" {
						left++
					}
				}
			}
		}
		return left == survivors
	})
}

func skipFiller(next consumer.Handler) consumer.Handler {
	return func(ctx context.Context, m *consumer.Message) error {
		if string(m.Key) == "filler" {
			return nil
		}
		return next(ctx, m)
	}
}

func TestPositionPassesOffsetsThatCompactionRemoved(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, compacted)
	f.fillKeyed(0, 10, sharing("overwritten", 0, 3, 4, 5, 6, 8, 9))
	f.compactTo(4)

	var before, after journal
	f.tune(func(c *sarama.Config) { c.Consumer.Group.Session.Timeout = 5 * time.Second })
	m := f.start(consumer.Topic{Handler: skipFiller(func(ctx context.Context, m *consumer.Message) error {
		if m.Offset == 2 {
			<-ctx.Done()
			return ctx.Err()
		}
		return before.handle(ctx, m)
	})})
	before.await(t, 3)
	m.awaitStatus("only offset 2 in memory", func(s consumer.PartitionStatus) bool { return s.Buffered == 1 && s.Committed == 2 })
	m.network.hold(heartbeatRequest, commitRequest, joinRequest) // to the group, a kill
	before.wantNumbers(t, 1, 7, 9)
	wantEqual(t, "the committed offset", f.committed(), 2)

	f.start(consumer.Topic{Handler: skipFiller(after.handle)})
	f.awaitCommitted(f.end(f.name))
	// 7 and 9 may repeat, if they finished after the last periodic commit.
	lowest := int64(math.MaxInt64)
	for _, m := range after.all() {
		lowest = min(lowest, m.Offset)
	}
	wantEqual(t, "the lowest offset that the next owner handled", lowest, 2)
}

// Compaction keeps a producer's last batch, emptied, for its sequence number.
func TestFetchPassesBatchesThatCompactionEmptied(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, compacted)
	for n := range 3 {
		must(t, f.newProducer(idempotent).SendMessages(f.records(n, n+1, sharing("overwritten", n))))
	}
	f.fillKeyed(3, 4, sharing("overwritten", 3))
	f.compactTo(1)
	if len(f.batches(0, 1)) != 0 {
		t.Fatal("the log does not begin with an empty batch")
	}

	// With this limit each fetch returns exactly one batch.
	f.tune(func(c *sarama.Config) { c.Consumer.Fetch.MaxBytes = 1 })
	var done journal
	f.start(consumer.Topic{Handler: skipFiller(done.handle)})
	f.awaitCommitted(f.end(f.name))
	done.wantNumbers(t, 3)
}

func TestOnlyCommittedTransactionsAreDelivered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	transactional := func() sarama.SyncProducer {
		return f.newProducer(func(c *sarama.Config) {
			idempotent(c)
			c.Producer.Transaction.ID = uniqueName()
			c.Producer.Transaction.Timeout = 4 * patience
			c.Producer.Transaction.Retry.Max = 400
		})
	}
	begin := func(p sarama.SyncProducer, from, to int) {
		must(t, p.BeginTxn())
		must(t, p.SendMessages(f.records(from, to, nil)))
	}
	p, q := transactional(), transactional()
	begin(p, 0, 2)
	begin(q, 100, 102)
	must(t, p.CommitTxn())
	begin(p, 102, 104)
	must(t, q.AbortTxn())
	begin(q, 2, 4)
	must(t, p.AbortTxn())
	must(t, q.CommitTxn())
	begin(p, 4, 6) // stays open, and so holds back what follows
	f.fill(6, 8)

	// The second reads one batch at a time, and so meets transactions half-way.
	var done, stepwise journal
	m := f.start(consumer.Topic{Handler: done.handle})
	other, err := consumer.New(tuned(f.broker, func(c *sarama.Config) { c.Consumer.Fetch.MaxBytes = 1 }), consumer.Config{
		Group: uniqueName(), Topics: []consumer.Topic{{Name: f.name, Handler: stepwise.handle}}, Logger: m.logger,
	})
	must(t, err)
	f.newMember(consumer.Topic{Handler: poison}).run(other.Run)
	done.await(t, 4)
	stepwise.await(t, 4)
	must(t, m.stop())
	done.wantNumbers(t, span(0, 4)...)

	f.start(consumer.Topic{Handler: done.handle})
	must(t, p.CommitTxn())
	for _, j := range []*journal{&done, &stepwise} {
		j.await(t, 8)
		j.wantNumbers(t, span(0, 8)...)
	}
	f.awaitCommitted(f.end(f.name)) // past the last marker, so that no lag is left
}

func TestEveryCompressionCodecIsRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	total := 0
	for _, codec := range []sarama.CompressionCodec{sarama.CompressionNone, sarama.CompressionGZIP, sarama.CompressionSnappy, sarama.CompressionLZ4, sarama.CompressionZSTD} {
		publisher := newPublisher(t, tuned(f.broker, func(c *sarama.Config) { c.Producer.Compression = codec }))
		must(t, publisher.Publish(t.Context(), numbered(f.name, total, total+200)...))
		wantEqual(t, "the stored codec", f.batches(int64(total), 1)[0].RecordBatch.Codec, codec)
		total += 200
	}
	// The broker's own compressors frame their output as Java clients do.
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		must(t, f.admin.IncrementalAlterConfig(sarama.TopicResource, f.name, map[string]sarama.IncrementalAlterConfigsEntry{
			"compression.type": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &codec},
		}, false))
		eventually(t, "the broker to compress with "+codec, func() bool {
			f.fill(total, total+200)
			total += 200
			return f.batches(int64(total-1), 1)[0].RecordBatch.Codec.String() == codec
		})
	}
	var done journal
	f.start(consumer.Topic{Handler: done.handle})
	done.await(t, total)
	done.wantOnceInOrder(t, total)
}

func TestRecordLargerThanTheFetchSizePassesBusyNeighbours(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 4, nil)
	f.tune(func(c *sarama.Config) { c.Consumer.Fetch.Default, c.Consumer.Fetch.MaxBytes = 2<<10, 64<<10 })
	value := noise(500 << 10)
	f.trickle()
	var small, large journal
	f.start(consumer.Topic{Buffer: consumer.Buffer{Bytes: 100 << 10}, Handler: func(ctx context.Context, m *consumer.Message) error {
		if bytes.Equal(m.Value, value) {
			return large.handle(ctx, m)
		}
		return small.handle(ctx, m)
	}})
	small.await(t, 100)
	for partition := range int32(4) {
		_, _, err := f.producer.SendMessage(&sarama.ProducerMessage{Topic: f.name, Partition: partition, Value: sarama.ByteEncoder(value)})
		must(t, err)
	}
	large.await(t, 4)
	small.await(t, small.count()+100)
}

func TestStartAtNewestSkipsOnlyWhatCameBeforeTheGroup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2, nil)
	f.broker.StartAtNewest = true
	f.fill(0, 10)
	var done journal
	m := f.start(consumer.Topic{Handler: done.handle})
	m.awaitOwning(2)
	wantEqual(t, "the offset that a crash would leave", f.committed(), 5)
	must(t, m.stop())

	f.fill(10, 20)
	f.start(consumer.Topic{Handler: done.handle})
	done.await(t, 10)
	done.wantNumbers(t, span(10, 20)...)
}

// storeOffset commits for the group, which must be empty.
func (f *fixture) storeOffset(offset int64) {
	f.t.Helper()
	coordinator, err := f.client.Coordinator(f.name)
	must(f.t, err)
	request := sarama.NewOffsetCommitRequest(f.client.Config(), f.name)
	request.AddBlockWithLeaderEpoch(f.name, 0, offset, -1, 0, "")
	_, err = coordinator.CommitOffset(request)
	must(f.t, err)
	f.awaitCommitted(offset)
}

func TestPositionOutsideTheLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		position     int64
		logged, halt string
	}{
		"deleted":        {3, "first_skipped=3 last_skipped=9", "the position is 3, but the log runs from 10 to 20"},
		"beyond the end": {500, "position=500 oldest=10 end=20", "the position is 500, but the log runs from 10 to 20"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 1, nil)
			f.fill(0, 20)
			f.storeOffset(c.position)
			must(t, f.admin.DeleteRecords(f.name, map[int32]int64{0: 10}))
			var done journal
			f.broker.HaltOnOutOfRange = true
			wantError(t, f.start(consumer.Topic{Handler: done.handle}).result(), f.name+"/0", c.halt)
			wantEqual(t, "the offset after the halt", f.committed(), c.position)

			f.broker.HaltOnOutOfRange = false
			m := f.start(consumer.Topic{Handler: done.handle})
			m.awaitLog(c.logged)
			f.awaitCommitted(20)
			must(t, m.stop())
			done.wantNumbers(t, span(10, 20)...)
		})
	}
}

func TestSkipToAnEmptyLogIsCommitted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	f.fill(0, 20)
	f.storeOffset(3)
	must(t, f.admin.DeleteRecords(f.name, map[int32]int64{0: 20}))
	f.start(consumer.Topic{Handler: poison}).awaitLog("first_skipped=3 last_skipped=19")
	f.awaitCommitted(20)
}

func TestRecordsDeletedAheadOfALaggingMemberAreReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	f.fill(0, 1)
	var done journal
	var caughtUp atomic.Bool
	m := f.start(consumer.Topic{Buffer: consumer.Buffer{Messages: 1}, Handler: func(ctx context.Context, m *consumer.Message) error {
		if !caughtUp.Load() {
			return ack.Postpone(50*time.Millisecond, errors.New("lagging"))
		}
		return done.handle(ctx, m)
	}})
	m.awaitStatus("a full window", func(s consumer.PartitionStatus) bool { return s.Blocked != nil })
	f.fill(1, 20)
	must(t, f.admin.DeleteRecords(f.name, map[int32]int64{0: 10}))
	caughtUp.Store(true)
	m.awaitLog("first_skipped=1 last_skipped=9")
	f.awaitCommitted(20)
	done.wantNumbers(t, append([]int{0}, span(10, 20)...)...)
}
