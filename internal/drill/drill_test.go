package drill

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestLineKeepsEveryField(t *testing.T) {
	want := Entry{ID: 1, Event: Failed, Lane: -2, Partition: 3, Offset: 4, Attempt: 5, Worker: "worker-6", At: time.Unix(7, 8)}
	if got, err := ParseEntry(want.line()); err != nil || got != want {
		t.Errorf("got %+v and error %v, want %+v", got, err, want)
	}
	for _, line := range []string{"", "1 2 2 3 four 5 worker-6 7"} {
		if _, err := ParseEntry(line); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}

func TestRedirectKeepsCredentialsOnlyForTheSameCluster(t *testing.T) {
	d := &Drill{Plan: Plan{System: Kafka, Addrs: []string{"staging:1"}}}
	for own, want := range map[string]bool{"production:1": false, "staging:1": true} {
		addrs := []string{own}
		if same, err := d.Redirect(Kafka, &addrs); err != nil || same != want || !slices.Equal(addrs, d.Addrs) {
			t.Errorf("%s: same %v, error %v, addresses %v", own, same, err, addrs)
		}
	}
	if _, err := d.Redirect(RocketMQ, new([]string)); err == nil || !strings.Contains(err.Error(), "--rocketmq") {
		t.Errorf("another system gave %v", err)
	}
}
