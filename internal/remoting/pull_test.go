package remoting

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

func storedFixture(sysFlag uint32, hostBytes int) []byte {
	const properties = "TAGS\x01paid\x02KEYS\x01order-7"
	b := slices.Concat([]byte{0, 0, 0, 0, 0xda, 0xa3, 0x20, 0xa7}, make([]byte, 12))
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, 41), 9000)
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(b, sysFlag), 1234)
	b = binary.BigEndian.AppendUint32(append(b, make([]byte, 2*hostBytes+8)...), 3)
	b = slices.Concat(b, make([]byte, 8), []byte("\x00\x00\x00\x04body\x06orders\x00"), []byte{byte(len(properties))}, []byte(properties))
	binary.BigEndian.PutUint32(b, uint32(len(b)))
	return b
}

func TestStoredMessagesAreDecodedWhateverTheirHosts(t *testing.T) {
	data := slices.Concat(storedFixture(0, 8), storedFixture(48, 20))
	all, err := decodeStored(data)
	if err != nil || len(all) != 2 {
		t.Fatalf("got %v, %v", all, err)
	}
	for _, s := range all {
		if s.Offset != 41 || s.LogOffset != 9000 || s.BornMillis != 1234 || s.Reconsumes != 3 || string(s.Body) != "body" || s.Property("KEYS") != "order-7" {
			t.Errorf("got %+v", s)
		}
	}
	if _, err := decodeStored(data[:len(data)-1]); err == nil {
		t.Error("a cut message was accepted")
	}
}

func FuzzDecodeStored(f *testing.F) {
	f.Add(storedFixture(0, 8))
	f.Add(storedFixture(48, 20))
	f.Fuzz(func(t *testing.T, data []byte) {
		all, _ := decodeStored(data)
		for _, s := range all {
			if !bytes.Contains(data, s.Body) || !bytes.Contains(data, []byte(s.Property("TAGS"))) {
				t.Fatalf("%+v is not from the input", s)
			}
		}
	})
}
