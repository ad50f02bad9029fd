package consumer_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/consumer"
)

func TestUndecodableMessageIsDeadLetteredWithoutQuotingIt(t *testing.T) {
	type order struct {
		Cents int8
		At    time.Time
	}
	var got order
	handler := consumer.JSON(func(_ context.Context, _ *consumer.Message, o order) error { got = o; return nil })
	if err := handler(t.Context(), &consumer.Message{Value: []byte(`{"cents":7,"new":1}`)}); err != nil || got.Cents != 7 {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, value := range []string{"", "null", "4111", `{"cents":4111}`, `{"at":"4111"}`, `{"cents":1} 4111`} {
		err := handler(t.Context(), &consumer.Message{Value: []byte(value)})
		if ack.Decide(err).Outcome != ack.DeadLettered || strings.Contains(err.Error(), "4111") {
			t.Errorf("%q gave %v", value, err)
		}
	}
	unavailable := consumer.Decode(func(*consumer.Message) (int, error) { return 0, ack.Postpone(0, errDown) }, nil)
	if !ack.Decide(unavailable(t.Context(), new(consumer.Message))).Free {
		t.Error("a decoder's own outcome was overruled")
	}
}
