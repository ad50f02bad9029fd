package rocketmq

import (
	"bytes"
	"compress/zlib"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/remoting"
)

// pulled is what a broker gives back for the record.
func pulled(r remoting.Record) *remoting.Stored {
	s := &remoting.Stored{Body: r.Body, SysFlag: int32(r.SysFlag), BornMillis: r.BornMillis}
	*(*[]byte)(reflect.ValueOf(s).Elem().FieldByName("properties").Addr().UnsafePointer()) = []byte(r.Properties)
	return s
}

// same tells nil from empty.
func same(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func FuzzProperties(f *testing.F) {
	f.Add([]byte("k"), []byte("v"), "TAGS", []byte("paid"), uint8(0))
	f.Add([]byte("\x01"), []byte{}, "KEYS", []byte("\xff\x02"), uint8(0))
	f.Add([]byte{}, []byte{}, bodyMark, []byte{}, uint8(7))
	f.Fuzz(func(t *testing.T, key, value []byte, name string, header []byte, nulls uint8) {
		for i, field := range []*[]byte{&key, &value, &header} {
			if *field = append([]byte{}, *field...); nulls>>i&1 == 1 {
				*field = nil
			}
		}
		record, err := toRecord(consumer.Message{Key: key, Value: value, Headers: []consumer.Header{{Key: name, Value: header}}})
		if err != nil || name == "UNIQ_KEY" && header == nil { // refused, or given an id
			return
		}
		if key == nil && name == "KEYS" {
			key = header
		}
		got, err := toMessage(pulled(record), "t", 0)
		if err != nil || len(record.Body) == 0 || !same(got.Key, key) || !same(got.Value, value) ||
			!slices.ContainsFunc(got.Headers, func(h consumer.Header) bool { return h.Key == name && same(h.Value, header) }) {
			t.Fatalf("%q became %+v, %v", record.Properties, got, err)
		}
	})
}

// Whatever another producer wrote must fit in a dead letter, or its offset would be held for ever.
func FuzzForeignMessage(f *testing.F) {
	f.Add("TAGS\x01paid\x02KEYS\x01a b\x02DELAY\x013", []byte("body"), uint16(0))
	f.Add(binaryPrefix+"h\x01=/w==\x02"+bodyMark+"\x01-", []byte{0}, uint16(0))
	f.Add("\x01no name\x02\xff\x01not text\x02"+binaryPrefix+binaryPrefix+"h\x01-", []byte("body"), uint16(0))
	for codec, packer := range map[uint16]func(io.Writer) io.WriteCloser{
		lz4Codec:  func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		zlibCodec: func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		zstdCodec: func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		var packed bytes.Buffer
		w := packer(&packed)
		_, _ = w.Write([]byte("body body body body"))
		_ = w.Close()
		f.Add("", packed.Bytes(), compressed|codec<<codecShift)
	}
	f.Fuzz(func(t *testing.T, properties string, body []byte, flags uint16) {
		m, err := toMessage(pulled(remoting.Record{Properties: properties, Body: body, SysFlag: int(flags)}), "t", 0)
		if err != nil && !strings.Contains(properties, bodyMark) && !bytes.Equal(m.Value, body) {
			t.Fatalf("a body that cannot be unpacked became %q", m.Value)
		}
		record, err := toRecord(m)
		if err != nil {
			t.Fatalf("%q cannot be copied: %v", properties, err)
		}
		if got, err := toMessage(pulled(record), "t", 0); err != nil || !same(got.Value, m.Value) || m.Key != nil && !same(got.Key, m.Key) {
			t.Fatalf("%+v became %+v, %v", m, got, err)
		}
	})
}
