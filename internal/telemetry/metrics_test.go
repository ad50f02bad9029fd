package telemetry_test

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

// The first Notify starts a goroutine for good, which must not belong to a synctest bubble.
func init() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	signal.Stop(signals)
}

var errSecret = errors.New("secret")

// mixed acks "good", retries "flaky" once, and dead-letters "poison". Each call takes a second.
func mixed(_ context.Context, m *consumer.Message) error {
	time.Sleep(time.Second)
	switch {
	case id(m) == "poison":
		return ack.DeadLetter(errSecret)
	case id(m) == "flaky" && m.Attempt == 1:
		return errSecret
	}
	return nil
}

func TestMessagesAreCounted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.consume(consumer.Topic{Handler: mixed})
		for _, id := range []string{"good", "flaky", "poison"} {
			w.send("orders", id)
		}
		w.start()
		w.expect("lastcall.consumer.in_flight", values{"billing,orders": 3})
		w.expect("lastcall.consumer.lag", values{"billing,orders,partition.id=0": 3})
		w.expect("lastcall.consumer.outcomes", values{"outcome=ack,billing,orders": 0, "outcome=nack,billing,orders": 0, "outcome=dead-letter,billing,orders": 0})

		time.Sleep(time.Minute)
		w.expect("lastcall.consumer.in_flight", values{"billing,orders": 0})
		w.expect("lastcall.consumer.lag", values{"billing,orders,partition.id=0": 0})
		w.expect("lastcall.consumer.outcomes", values{"outcome=ack,billing,orders": 2, "outcome=nack,billing,orders": 1, "outcome=dead-letter,billing,orders": 1})
		w.expect("messaging.client.consumed.messages", values{"billing,orders,process": 3})
		w.expect("messaging.client.sent.messages", values{"orders,dead-letter,settle": 1})
		w.expect("messaging.process.duration", values{"billing,orders,process": 2, "error.type=_OTHER,billing,orders,process": 2})
		w.expect("messaging.process.duration.sum", values{"billing,orders,process": 2, "error.type=_OTHER,billing,orders,process": 2})
		w.expect("lastcall.consumer.commit.failures", values{"billing": 0})
		if got := w.series("messaging.client.operation.duration"); len(got) != 2 || got["billing,commit,settle"] == 0 || got["billing,orders,dead-letter,settle"] != 1 {
			w.Errorf("operations: %v", got)
		}
	})
}

func TestRefusedCommitsAreCounted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.consume(consumer.Topic{Handler: func(context.Context, *consumer.Message) error { return nil }})
		w.RefuseCommits(errSecret)
		w.send("orders", "good")
		w.start()
		time.Sleep(3500 * time.Millisecond)
		failures := w.series("lastcall.consumer.commit.failures")["billing"]
		if failures < 3 {
			w.Errorf("%v failures, in three ticks", failures)
		}
		w.expect("messaging.client.operation.duration", values{"error.type=_OTHER,billing,commit,settle": failures})
	})
}

func TestOutagePauseAndStall(t *testing.T) {
	inWorld(t, func(w *world) {
		recovery := time.Now().Add(2 * time.Minute)
		c := w.consume(consumer.Topic{Handler: func(context.Context, *consumer.Message) error {
			if time.Now().Before(recovery) {
				return errSecret
			}
			return nil
		}})
		for i := range 100 {
			w.send("orders", strconv.Itoa(i))
		}
		w.start()
		time.Sleep(90 * time.Second)
		w.expect("lastcall.consumer.breaker.open", values{"billing,orders": 1})
		w.expect("lastcall.consumer.stalled", values{"billing,orders": 1})
		w.expect("lastcall.consumer.paused", values{"billing,orders": 0})

		time.Sleep(10 * time.Minute)
		if err := c.Pause("orders"); err != nil {
			w.Fatal(err)
		}
		w.expect("lastcall.consumer.breaker.open", values{"billing,orders": 0})
		w.expect("lastcall.consumer.stalled", values{"billing,orders": 0})
		w.expect("lastcall.consumer.paused", values{"billing,orders": 1})
	})
}
