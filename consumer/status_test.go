package consumer_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestStatusNamesTheWedgedPartitionButNoBusyEmptyOrPausedOne(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		handler := func(ctx context.Context, m *consumer.Message) error {
			if m.Topic == "wedged" {
				<-lifecycle.Draining(ctx)
			}
			return pause(ctx, time.Second)
		}
		var topics []consumer.Topic
		for name, backlog := range map[string]int{"busy": 500, "empty": 0, "paused": 5, "wedged": 300} {
			w.CreateTopic(name, 1)
			w.must(w.Publish(w.Context(), slices.Repeat([]consumer.Message{{Topic: name, Key: []byte("secret")}}, backlog)...))
			topics = append(topics, consumer.Topic{Name: name, Handler: handler, Buffer: consumer.Buffer{Messages: 10}})
		}
		m := w.startAll(topics...)
		w.must(m.Pause("paused"))
		time.Sleep(55 * time.Second)
		if a := m.Activity(); a.Stalled != nil {
			w.Errorf("early: %+v", a)
		}
		time.Sleep(10*time.Second + time.Millisecond)
		a := m.Activity()
		text, err := json.Marshal(a)
		w.must(err)
		if !slices.Equal(a.Stalled, []string{"wedged/0"}) || a.InFlight != 2 || !strings.Contains(string(text), `"lag":300`) || strings.Contains(string(text), "key") {
			w.Errorf("got %s", text)
		}
	})
}

func TestPauseHoldsAcrossARebalance(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		m := w.start(consumer.Topic{Handler: succeed})
		w.must(m.Pause("orders"))
		w.send("a", "b", "c")
		w.Members("billing")[0].Revoke()
		time.Sleep(time.Hour)
		w.expectFinished()
		w.must(m.Resume("orders"))
		w.expectFinished(0, 1, 2)
		if m.Pause("oders") == nil {
			w.Error("an unknown topic was paused")
		}
	})
}
