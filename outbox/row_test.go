package outbox

import (
	"reflect"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

// Stored rows must open in every later release, so this text may not change.
func TestVersion1RowOpens(t *testing.T) {
	got, err := decode([]byte(`{"v":1,"event_id":"id","topic":"t","key":"aw==","value":null,"headers":[{"key":"h","value":""}],"time":"2026-01-02T03:04:05Z"}`))
	want := consumer.Message{
		Topic: "t", Key: []byte("k"), Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Headers: []consumer.Header{{Key: "h", Value: []byte{}}, {Key: HeaderEventID, Value: []byte("id")}},
	}
	if err != nil || !reflect.DeepEqual(got, want) || laneOf(got) != 3113930783572042507 {
		t.Errorf("got %+v in lane %d, %v", got, laneOf(got), err)
	}
}
