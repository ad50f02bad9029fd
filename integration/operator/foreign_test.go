package operator_test

import (
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/operator"
	"github.com/lastcall/lastcall/internal/remoting"
)

func TestLag(t *testing.T) {
	onBoth(t, func(f *fixture) {
		var handled runs
		f.publish(10)
		stop := f.consume(f.group, handled.handle)
		f.settled(f.group)
		stop()
		f.publish(7)
		lag := ask[operator.GroupLag](f, "lag", "--group", f.group)
		var positions, ends int64
		for _, p := range lag.Partitions {
			if ends += p.End; p.Committed != nil {
				positions += *p.Committed
			}
		}
		if lag.Lag != 7 || positions != 10 || ends != 17 {
			f.Errorf("lag %d, positions %d, ends %d", lag.Lag, positions, ends)
		}
		for range 2 { // the first try must not create the group
			if out, err := f.command("lag", "--group", f.group+"x").CombinedOutput(); err == nil || !strings.Contains(string(out), "unknown") {
				f.Errorf("an unknown group gave %v: %s", err, out)
			}
		}
	})
}

func TestRocketMQsOwnDeadLetters(t *testing.T) {
	f := newFixture(t, false)
	var handled runs
	f.consume(f.group, handled.handle)
	client, addr := new(remoting.Client), rocketServer.Brokers[0]
	defer client.Close()
	q := remoting.Queue{Topic: f.topic, Broker: "broker-0"}
	at, err := client.Store(f.Context(), addr, q, remoting.Record{Body: []byte("theirs")})
	f.must(err)
	f.settled(f.group)
	f.must(client.SendBack(f.Context(), addr, f.group, q, at, -1))
	f.awaitDeadLetters(1)

	list := ask[listing](f, "dlq", "list", "--group", f.group, "--since=10m")
	if len(list.Letters) != 1 || list.Letters[0].Origin != f.topic || list.Letters[0].ID != "broker-0:0@0" {
		f.Fatalf("listed %+v", list)
	}
	if first, second := f.replay(), f.replay(); first.Replayed != 1 || second != (operator.Outcome{Already: 1}) {
		f.Errorf("first run %+v, second %+v", first, second)
	}
	f.eventually("the replay", func() bool { distinct, total := handled.count(); return distinct == 1 && total == 2 })

	_, err = client.Call(f.Context(), addr, 17, map[string]string{
		"topic": f.deadLetters, "defaultTopic": "TBW102", "readQueueNums": "1", "writeQueueNums": "1", "perm": "2", "topicFilterType": "SINGLE_TAG", "order": "false",
	}, nil)
	f.must(err)
	f.eventually("advice on a write-only topic", func() bool {
		out, err := f.command("dlq", "list", f.deadLetters).CombinedOutput()
		return err != nil && strings.Contains(string(out), "updateTopicPerm")
	})
}
