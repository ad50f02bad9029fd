package ack_test

import (
	"testing"

	"github.com/lastcall/lastcall/ack"
)

func FuzzParsePosition(f *testing.F) {
	f.Add("lc1:7:AgEA", int64(59))
	f.Add("lcm1:59;lc1:7:AgEA", int64(1))
	f.Add("lcm1:-1;", int64(0))
	f.Fuzz(func(t *testing.T, text string, mark int64) {
		read := ack.ParsePosition(7, text)
		if read.Offset != 7 || read.Mark < 0 || read.Mark == 0 && read.Metadata != text || ack.ParsePosition(7, read.Text()) != read {
			t.Fatalf("%q became %+v", text, read)
		}
		if want := (ack.Position{Offset: 7, Metadata: text, Mark: mark}); mark > 0 && ack.ParsePosition(7, want.Text()) != want {
			t.Fatalf("%+v does not survive as %q", want, want.Text())
		}
	})
}
