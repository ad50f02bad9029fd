package flow_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func TestDurableRetryFreesTheOffsetAndKeepsDelayAndAttemptsAcrossRestarts(t *testing.T) {
	t.Parallel()
	const delay = 3 * time.Second
	p := newTopic(t, "kafka", 1)
	p.send(10, 10)
	var tries journal
	settings := consumer.Topic{
		Ordering: consumer.OrderNone, Retry: consumer.Retry{Durable: true, Attempts: 3, Backoff: delay, MaxBackoff: delay},
		Handler: func(ctx context.Context, m *consumer.Message) error {
			if string(m.Value) != "4" {
				return nil
			}
			_ = tries.add(ctx, m)
			return errors.New("declined")
		},
	}
	first, stop := p.start(settings)
	p.eventually("the commit to pass the failed message", func() bool {
		return slices.ContainsFunc(first.Status(), func(s consumer.PartitionStatus) bool { return s.Topic == p.name && s.Committed == 10 })
	})
	stop()
	p.start(settings)
	p.eventually("the dead letter", func() bool { return len(p.deadLetters.all()) > 0 })

	all := tries.all()
	for i, m := range all {
		if len(all) != 3 || m.Attempt != i+1 || m.Topic != p.name || string(m.Key) != "4" || i > 0 && m.Time.Sub(all[i-1].Time) < delay-time.Millisecond {
			t.Errorf("try %d of %d: %+v", i+1, len(all), m)
		}
	}
	if letter := p.deadLetters.all()[0]; string(letter.Header(consumer.HeaderOriginOffset)) != "4" || string(letter.Header(consumer.HeaderOriginTopic)) != p.name {
		t.Errorf("the dead letter has the headers %q", letter.Headers)
	}
}
