package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/lifecycle"
)

func eachProtocol(t *testing.T, partitions int, test func(*testing.T, *fixture)) {
	for _, rebalance := range []kafka.Rebalance{kafka.Cooperative, kafka.Eager} {
		t.Run(string(rebalance), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, partitions, nil)
			f.broker.Rebalance = rebalance
			test(t, f)
		})
	}
}

// exclusive returns a handler that takes its time, and fails the test if a key runs in two places.
func exclusive(t *testing.T, done *journal, takes func() time.Duration) consumer.Handler {
	var running sync.Map
	return func(ctx context.Context, m *consumer.Message) error {
		if _, busy := running.LoadOrStore(string(m.Key), true); busy {
			t.Errorf("key %s runs in two places", m.Key)
		}
		defer running.Delete(string(m.Key))
		time.Sleep(takes())
		return done.handle(ctx, m)
	}
}

func briefly() time.Duration { return 5 * time.Millisecond }

func TestRevokeDoesNotWorkThroughTheBuffer(t *testing.T) {
	t.Parallel()
	eachProtocol(t, 2, func(t *testing.T, f *fixture) {
		const total = 250
		f.fillKeyed(0, total, func(n int) string { return fmt.Sprint(n % 2) })
		f.tune(func(c *sarama.Config) { c.Consumer.Group.Rebalance.Timeout = 10 * time.Second })
		var done journal
		var pace atomic.Int64
		pace.Store(int64(time.Second))
		topic := consumer.Topic{Handler: exclusive(t, &done, func() time.Duration { return time.Duration(pace.Load()) })}
		a := f.start(topic)
		done.await(t, 1)
		b := f.start(topic)
		b.awaitOwning(1)
		pace.Store(0)
		done.await(t, total)
		must(t, errors.Join(a.stop(), b.stop()))
		done.wantOnceInOrder(t, total)
		if strings.Contains(a.logs.String(), "level=ERROR") {
			t.Error("the handover was not clean")
		}
	})
}

func TestCutOffMemberLetsGoBeforePeerStarts(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"while the peer owns the partition", "after the partition came back"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, 1, nil)
			f.fill(0, 11)
			held, finish := make(chan context.Context, 1), make(chan struct{})
			var cutOff, peers journal
			long := f.broker
			f.tune(func(c *sarama.Config) { c.Consumer.Group.Session.Timeout = 5 * time.Second })
			a := f.start(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
				switch m.Offset {
				case 10:
					held <- ctx
					select {
					case <-finish:
					case <-t.Context().Done():
					}
				case 50:
					<-lifecycle.Draining(ctx)
				}
				return cutOff.handle(ctx, m)
			}})
			attempt := receive(t, "offset 10", held)
			f.awaitCommitted(10)
			heal := a.network.hold(heartbeatRequest, commitRequest, joinRequest)

			f.broker = long
			b := f.start(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
				if cause := context.Cause(attempt); !errors.Is(cause, consumer.ErrPartitionLost) {
					t.Errorf("the peer started while the old handler's context had the cause %v", cause)
				}
				return peers.handle(ctx, m)
			}})
			peers.await(t, 1)
			f.fill(11, 50)
			f.awaitCommitted(50)
			a.awaitLog("partitions lost")
			heal()
			if strings.HasPrefix(when, "after") {
				must(t, b.stop())
				f.fill(50, 51)
				a.awaitStatus("offset 50 to run", func(s consumer.PartitionStatus) bool { return s.Running == 1 })
			}

			close(finish)
			cutOff.await(t, 11)
			time.Sleep(1500 * time.Millisecond) // a periodic commit, were there anything to commit
			wantEqual(t, "the committed offset", f.committed(), 50)
			peers.wantNumbers(t, span(10, 50)...)
			cutOff.wantNumbers(t, span(0, 11)...)
		})
	}
}

func TestOverlappingRebalancesRepeatNothing(t *testing.T) {
	t.Parallel()
	eachProtocol(t, 6, func(t *testing.T, f *fixture) {
		var done journal
		topic := consumer.Topic{Handler: exclusive(t, &done, briefly)}
		end := f.trickle()
		old := []*member{f.start(topic), f.start(topic), f.start(topic)}
		for round := range 6 {
			done.await(t, done.count()+50)
			var next []*member
			for _, m := range old {
				next = append(next, f.start(topic))
				time.Sleep(time.Duration(round) * 25 * time.Millisecond) // to meet each stage of a rebalance
				m.cancel()
			}
			for _, m := range old {
				must(t, stoppedCleanly(m))
			}
			old = next
		}
		total := end()
		done.await(t, total)
		for _, m := range old {
			m.cancel()
			must(t, stoppedCleanly(m))
		}
		done.wantOnceInOrder(t, total)
	})
}

// stoppedCleanly allows for a member that was stopped before it had started.
func stoppedCleanly(m *member) error {
	if err := m.result(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Between a rebalance's joins and its leader's plan, the broker refuses every commit.
func TestLastCommitOutlastsARebalance(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2, nil)
	var done journal
	leader := f.start(consumer.Topic{Handler: done.handle})
	leader.awaitOwning(2)
	follower := f.start(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
		<-lifecycle.Draining(ctx)
		return done.handle(ctx, m)
	}})
	follower.awaitOwning(1)
	f.fill(0, 20)
	follower.awaitStatus("running handlers", func(s consumer.PartitionStatus) bool { return s.Running == 10 })

	release := leader.network.hold(syncRequest)
	f.start(consumer.Topic{Handler: done.handle})
	eventually(t, "the rebalance to wait for its plan", func() bool { return f.group().State == "CompletingRebalance" })
	follower.cancel()
	follower.awaitStatus("a refused commit", func(s consumer.PartitionStatus) bool { return errors.Is(s.Err, sarama.ErrRebalanceInProgress) })
	release()
	must(t, follower.result())
	f.fill(20, 40)
	done.await(t, 40)
	done.wantOnceInOrder(t, 40)
}

func TestLeavingDoesNotWaitBehindAPeersDrain(t *testing.T) {
	t.Parallel()
	eachProtocol(t, 4, func(t *testing.T, f *fixture) {
		f.tune(func(c *sarama.Config) { c.Consumer.Group.Rebalance.Timeout = 4 * patience })
		f.fill(0, 4)
		var started, draining journal
		f.start(consumer.Topic{Timeout: time.Hour, Handler: func(ctx context.Context, m *consumer.Message) error {
			_ = started.handle(ctx, m)
			<-lifecycle.Draining(ctx)
			_ = draining.handle(ctx, m)
			<-t.Context().Done()
			return nil
		}})
		started.await(t, 4)
		leaver := f.start(consumer.Topic{Handler: started.handle})
		draining.await(t, 1) // an eager leaver's join is now pending

		began := time.Now()
		must(t, leaver.stop())
		t.Logf("left after %v", time.Since(began))
		wantEqual(t, "the number of members", len(f.group().Members), 1)
		wantEqual(t, "the number of runs", started.count(), 4)
	})
}

func TestOwnerCommitsAndLeavesWhileItsJoinIsPending(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2, nil)
	var done journal
	laggard := f.start(consumer.Topic{Handler: done.handle})
	leaver := f.start(consumer.Topic{Handler: func(ctx context.Context, m *consumer.Message) error {
		<-lifecycle.Draining(ctx)
		return done.handle(ctx, m)
	}})
	eventually(t, "a partition each", func() bool {
		return len(laggard.owned()) == 1 && len(leaver.owned()) == 1 && f.group().State == "Stable"
	})
	f.fill(0, 20)
	leaver.awaitStatus("running handlers", func(s consumer.PartitionStatus) bool { return s.Running == 10 })

	release, letJoin := laggard.network.hold(joinRequest), leaver.network.hold(joinRequest)
	f.start(consumer.Topic{Handler: done.handle})
	eventually(t, "the leaver's join", func() bool { return leaver.network.waiting.Load() == 1 })
	letJoin()
	eventually(t, "the join to be sent", func() bool { return leaver.network.waiting.Load() == 0 })
	must(t, leaver.stop())
	wantEqual(t, "the group's state", f.group().State, "PreparingRebalance")
	release()
	f.fill(20, 40)
	done.await(t, 40)
	done.wantOnceInOrder(t, 40)
}

func (f *fixture) grow(partitions int) {
	f.t.Helper()
	must(f.t, f.admin.CreatePartitions(f.name, int32(partitions), nil, false))
	f.partitions = partitions
}

func refreshOften(c *sarama.Config) { c.Metadata.RefreshFrequency = 200 * time.Millisecond }

func TestAddedPartitionsAreConsumed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, nil)
	f.tune(refreshOften)
	var done journal
	m := f.start(consumer.Topic{Handler: done.handle})
	m.awaitOwning(1)
	f.grow(3)
	m.awaitOwning(3)
	f.fill(0, 30)
	done.await(t, 30)
	must(t, m.stop())
	done.wantOnceInOrder(t, 30)
}

func TestGroupIsSharedWithPlainSarama(t *testing.T) {
	t.Parallel()
	eachProtocol(t, 4, func(t *testing.T, f *fixture) {
		var done journal
		topic := consumer.Topic{Handler: done.handle}
		leader := f.start(topic)
		leader.awaitOwning(4)

		config := saramaConfig()
		config.Consumer.Group.Heartbeat.Interval = 100 * time.Millisecond
		config.Consumer.Group.Rebalance.Retry.Backoff = 50 * time.Millisecond
		if f.broker.Rebalance == kafka.Cooperative {
			config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
		}
		group, err := sarama.NewConsumerGroup([]string{server.Addr}, f.name, config)
		must(t, err)
		defer group.Close()
		plain := &plainMember{done: &done}
		go func() {
			for t.Context().Err() == nil && !errors.Is(group.Consume(t.Context(), []string{f.name}, plain), sarama.ErrClosedConsumerGroup) {
				time.Sleep(10 * time.Millisecond)
			}
		}()

		share := func(ours *member, from, to int) {
			eventually(t, "two partitions each", func() bool { return len(ours.owned()) == 2 && plain.claims.Load() == 2 })
			f.fill(from, to)
			done.await(t, to)
		}
		share(leader, 0, 100)
		must(t, leader.stop())
		eventually(t, "sarama to lead", func() bool { return plain.claims.Load() == 4 })
		share(f.start(topic), 100, 200)
		done.wantOnceInOrder(t, 200)
	})
}

type plainMember struct {
	done   *journal
	claims atomic.Int32
}

func (*plainMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*plainMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p *plainMember) ConsumeClaim(s sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	p.claims.Add(1)
	defer p.claims.Add(-1)
	for m := range claim.Messages() {
		s.MarkMessage(m, "")
		if m.Offset+1 == claim.HighWaterMarkOffset() {
			s.Commit() // before the test can see the last message and start a rebalance
		}
		_ = p.done.handle(s.Context(), &consumer.Message{Key: m.Key, Value: m.Value})
	}
	return nil
}

func TestProtocolMismatchNamesTheOption(t *testing.T) {
	t.Parallel()
	eachProtocol(t, 1, func(t *testing.T, f *fixture) {
		topic := consumer.Topic{Handler: new(journal).handle}
		resident := f.start(topic)
		resident.awaitOwning(1)
		advice := "Eager"
		if f.broker.Rebalance == kafka.Eager {
			f.broker.Rebalance = kafka.Cooperative
		} else {
			f.broker.Rebalance, advice = kafka.Eager, "Cooperative"
		}
		wantError(t, f.start(topic).result(), f.name, "Broker.Rebalance to "+advice, "Both")
		must(t, resident.stop())
	})
}

func TestLiveGroupMigratesFromEagerToCooperative(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 6, nil)
	var done journal
	topic := consumer.Topic{Handler: exclusive(t, &done, briefly)}
	end := f.trickle()
	f.broker.Rebalance = kafka.Eager
	members := []*member{f.start(topic), f.start(topic)}
	members[0].awaitOwning(3)
	members[1].awaitOwning(3)
	for _, f.broker.Rebalance = range []kafka.Rebalance{kafka.Both, kafka.Both, kafka.Cooperative, kafka.Cooperative} {
		next := f.start(topic)
		next.awaitOwning(2)
		must(t, members[0].stop())
		members = append(members[1:], next)
		next.awaitOwning(3)
	}
	eventually(t, "the cooperative protocol", func() bool { return f.group().Protocol == "cooperative-sticky" })
	total := end()
	done.await(t, total)
	must(t, errors.Join(members[0].stop(), members[1].stop()))
	done.wantOnceInOrder(t, total)
}
