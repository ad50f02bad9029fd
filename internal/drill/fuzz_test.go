package drill

import (
	"testing"
	"time"
)

func FuzzEntry(f *testing.F) {
	f.Add("1 2 -3 4 5 6 worker-7 8", 1, int64(-2), int32(3))
	f.Fuzz(func(t *testing.T, line string, small int, large int64, partition int32) {
		entries := []Entry{{ID: small, Event: Failed, Lane: large, Partition: partition, Offset: ^large, Attempt: ^small, Worker: "worker-1", At: time.Unix(0, large)}}
		if e, err := ParseEntry(line); err == nil {
			entries = append(entries, e)
		}
		for _, want := range entries {
			if got, err := ParseEntry(want.line()); err != nil || got != want {
				t.Fatalf("%+v became %+v, %v", want, got, err)
			}
		}
	})
}
