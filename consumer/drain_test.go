package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestStopWaitsOnlyForRunningHandlers(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		const backlog = 100_000
		for i := range backlog {
			w.send(strconv.Itoa(i % 1000))
		}
		topic := consumer.Topic{Concurrency: 256, Handler: func(ctx context.Context, m *consumer.Message) error {
			if number(m) == 3 && m.Attempt == 1 {
				return ack.RetryAfter(time.Hour, errors.New("later"))
			}
			return pause(ctx, 3*time.Second)
		}}
		m := w.start(topic)
		time.Sleep(31 * time.Second)
		summary, took, err := m.stop(10 * time.Second)
		if err != nil || took != 2*time.Second || summary.Finished != 256 || summary.HandedOver < 40_000 || !summary.Committed {
			w.Fatalf("took %v: %+v, %v", took, summary, err)
		}
		var phases []string
		for _, p := range summary.Phases {
			phases = append(phases, p.Name+" "+p.Duration.String())
		}
		if want := []string{"pause 0s", "drain 2s", "settle 0s", "commit 0s", "leave 0s"}; !slices.Equal(phases, want) {
			w.Errorf("phases %q", phases)
		}

		_, _, err = w.start(topic).stop(10 * time.Second)
		w.must(err)
		w.start(topic)
		w.settle()
		if got := w.finished(); len(got) != backlog || len(slices.Compact(slices.Sorted(slices.Values(got)))) != backlog {
			w.Errorf("%d runs for %d messages", len(got), backlog)
		}
	})
}

func TestNextOwnerGetsExactlyWhatWasNotDone(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a", "b", "b", "c")
		w.send(slices.Repeat([]string{"b"}, 496)...)
		m := w.start(consumer.Topic{Handler: func(ctx context.Context, _ *consumer.Message) error { return pause(ctx, time.Second) }})
		summary, _, err := m.stop(time.Minute)
		w.must(err)
		w.expectFinished(0, 1, 3)
		w.start(consumer.Topic{Handler: succeed})
		if got := w.finished(); len(got) != 497 || got[0] != 2 || got[1] != 4 || summary.HandedOver != 497 {
			w.Errorf("%d handed over; then %v", summary.HandedOver, got)
		}
	})
}

func TestDrainDeadlineSpendsNoAttemptAndNeverDeadLetters(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a")
		m := w.start(consumer.Topic{Timeout: time.Hour, Retry: consumer.Retry{Attempts: 1}, Handler: func(ctx context.Context, _ *consumer.Message) error {
			err := pause(ctx, time.Minute)
			if !errors.Is(err, lifecycle.ErrDrainDeadline) {
				w.Errorf("cause %v", err)
			}
			return ack.DeadLetter(err)
		}})
		summary, took, _ := m.stop(2 * time.Second)
		if took >= 2*time.Second || !slices.Equal(offsets(summary.Interrupted), []int64{0}) || len(w.Messages("orders.dlq")) > 0 {
			w.Fatalf("took %v: %+v", took, summary)
		}
		w.start(consumer.Topic{Handler: func(_ context.Context, m *consumer.Message) error {
			if m.Attempt != 1 {
				w.Errorf("attempt %d", m.Attempt)
			}
			return nil
		}})
		w.expectFinished(0)
	})
}

func TestStuckHandlerIsAbandonedAndTheRestCommitted(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		inWorld(t, 1, func(w *world) {
			w.send("a", "stuck", "b")
			release := make(chan struct{})
			m := w.start(consumer.Topic{Handler: func(_ context.Context, m *consumer.Message) error {
				if number(m) == 1 {
					<-release
				}
				return nil
			}})
			w.Freeze(frozen)
			summary, took, err := m.stop(5 * time.Second)
			if took >= 5*time.Second || !slices.Equal(offsets(summary.Abandoned), []int64{1}) || summary.Committed == frozen || (err != nil) != frozen {
				w.Errorf("took %v: %+v, %v", took, summary, err)
			}
			close(release)
			synctest.Wait()
			if got, want := len(w.Outcomes("billing", "orders").Pending), map[bool]int{false: 1, true: 3}[frozen]; got != want {
				w.Errorf("%d pending, want %d", got, want)
			}
		})
	}
}

func TestLastCommitIsRetriedAndItsRefusalReported(t *testing.T) {
	for _, heals := range []bool{true, false} {
		inWorld(t, 2, func(w *world) {
			w.send("a", "d")
			refusal := errors.New("not now")
			w.RefuseCommits(refusal)
			m := w.start(consumer.Topic{Handler: succeed})
			if heals {
				time.AfterFunc(3*time.Second, func() { w.RefuseCommits(nil) })
			}
			summary, took, err := m.stop(10 * time.Second)
			if heals && (err != nil || !summary.Committed || took > 3500*time.Millisecond) ||
				!heals && (!errors.Is(err, refusal) || summary.Committed || len(summary.Uncommitted) != 2 || took >= 10*time.Second) {
				w.Errorf("heals %v: took %v: %+v, %v", heals, took, summary, err)
			}
		})
	}
}

func TestStopAfterLosingThePartitionsIsNotClean(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a")
		m := w.start(consumer.Topic{Handler: succeed})
		w.Freeze(true)
		w.Members("billing")[0].Evict()
		time.Sleep(time.Minute)
		if summary, _, err := m.stop(10 * time.Second); summary.Committed || !errors.Is(err, consumer.ErrPartitionLost) {
			w.Errorf("%+v, %v", summary, err)
		}
	})
}

func TestRevokeFinishesRunningWorkAndStartsNoMore(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.send(distinctKeys(250)...)
		topic := consumer.Topic{Concurrency: 2, Handler: func(ctx context.Context, _ *consumer.Message) error { return pause(ctx, time.Second) }}
		first := w.start(topic)
		second := w.start(topic)
		time.Sleep(time.Second)
		synctest.Wait()
		if len(first.Status()) != 1 || len(second.Status()) != 1 {
			w.Fatalf("after one handler's time they own %+v and %+v", first.Status(), second.Status())
		}
		if w.settle(); len(w.finished()) != 250 {
			w.Error("messages were repeated")
		}
	})
}

func TestLateResultAfterLosingAPartitionIsDiscarded(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a", "a")
		var runs atomic.Int32
		late := make(chan struct{})
		m := w.start(consumer.Topic{Timeout: time.Hour, Handler: func(ctx context.Context, _ *consumer.Message) error {
			if runs.Add(1) > 1 {
				return pause(ctx, time.Minute)
			}
			<-late
			if !errors.Is(context.Cause(ctx), consumer.ErrPartitionLost) {
				w.Errorf("cause %v", context.Cause(ctx))
			}
			return nil
		}})
		w.Members("billing")[0].Evict() // the same member gets the partition back
		synctest.Wait()
		close(late)
		time.Sleep(10 * time.Second)
		if s := m.Status()[0]; s.Committed != 0 || s.Running != 1 || runs.Load() != 2 {
			w.Errorf("%d runs, status %+v", runs.Load(), s)
		}
	})
}

func TestKeyDoesNotOverlapItselfWhenALostPartitionComesBack(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a")
		var running atomic.Int32
		w.start(consumer.Topic{Handler: func(ctx context.Context, _ *consumer.Message) error {
			defer running.Add(-1)
			if running.Add(1) > 1 {
				w.Error("two handlers run one key")
			}
			defer time.Sleep(50 * time.Millisecond) // cleaning up
			return pause(ctx, time.Second)
		}})
		w.Members("billing")[0].Evict()
		w.settle()
	})
}

func TestOldHandoverIsNotPartOfALaterStop(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.send("a")
		w.RefuseCommits(errors.New("not now"))
		m := w.start(consumer.Topic{Handler: succeed})
		w.start(consumer.Topic{Handler: succeed})
		time.Sleep(time.Hour)
		w.expectLog("partition handed over uncleanly")
		if summary, _, err := m.stop(time.Minute); err != nil || !summary.Committed {
			w.Errorf("%+v, %v", summary, err)
		}
	})
}

// A commit that failed may still reach the broker, after a newer one.
func TestLastCommitIsResentAfterAnyFailedOne(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.send("a")
		w.RefuseCommits(errors.New("no answer"))
		m := w.start(consumer.Topic{Handler: succeed})
		time.AfterFunc(1500*time.Millisecond, func() { w.RefuseCommits(nil) })
		w.settle()
		refusal := errors.New("the resent commit")
		w.RefuseCommits(refusal)
		if _, _, err := m.stop(time.Minute); !errors.Is(err, refusal) {
			w.Errorf("got %v", err)
		}
	})
}

func TestHandlerThatOutlastsARevokeCannotMoveThePosition(t *testing.T) {
	for _, comesBack := range []bool{false, true} {
		inWorld(t, 2, func(w *world) {
			send := func(n int) { w.send(slices.Repeat([]string{"a"}, n)...) } // to partition 1, which moves
			send(11)
			var held atomic.Bool
			late := make(chan struct{})
			topic := consumer.Topic{Timeout: time.Hour, Handler: func(ctx context.Context, m *consumer.Message) error {
				if m.Offset == 10 && !held.Swap(true) {
					<-late
					if cause := context.Cause(ctx); !errors.Is(cause, lifecycle.ErrDrainDeadline) {
						w.Errorf("cause %v", cause)
					}
					return ack.DeadLetter(errors.New("too late to count"))
				}
				return nil
			}}
			first := w.start(topic)
			second := w.start(topic)
			send(39)
			w.settle()
			w.expectLog("partition handed over uncleanly")
			owner := second
			if comesBack {
				_, _, err := second.stop(time.Minute)
				w.must(err)
				owner = first
			}
			synctest.Wait()
			close(late)
			time.Sleep(10 * time.Second)
			all := owner.Status()
			if s := all[len(all)-1]; s.Committed != 50 || s.Buffered != 0 || len(w.finished()) != 50 || len(w.Messages("orders.dlq")) > 0 {
				w.Errorf("status %+v, dead letters %v", s, w.Messages("orders.dlq"))
			}
		})
	}
}
