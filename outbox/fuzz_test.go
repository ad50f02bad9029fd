package outbox

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func FuzzRow(f *testing.F) {
	f.Add("stock", []byte("k"), []byte("\x00\xff"), "h", int64(1767225600000))
	f.Add("stock", []byte{}, []byte(`{"v":1,"event_id":"id","topic":"t","key":"aw==","headers":[{"key":"h"}]}`), HeaderEventID, int64(0))
	f.Add("stock", []byte{}, []byte{}, "\xff", int64(0))
	f.Add("\xff", []byte{}, []byte{}, "h", int64(0))
	f.Fuzz(func(t *testing.T, topic string, key, value []byte, name string, millis int64) {
		if m, err := decode(value); err == nil && m.Headers[len(m.Headers)-1].Key != HeaderEventID {
			t.Fatalf("%q has no event id", value)
		}

		want := consumer.Message{Topic: topic, Key: key, Value: value, Headers: []consumer.Header{{Key: name, Value: key}}, Time: time.UnixMilli(millis).UTC()}
		row, err := encode(want, math.MaxInt)
		if err != nil {
			return
		}
		got, err := decode([]byte(row))
		if strings.HasPrefix(name, "lastcall-") {
			want.Headers = nil
		}
		want.Headers = append(want.Headers, consumer.Header{Key: HeaderEventID, Value: got.Header(HeaderEventID)})
		if err != nil || len(got.Header(HeaderEventID)) != 36 || !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v became %+v, %v", want, got, err)
		}
	})
}
