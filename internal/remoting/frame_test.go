package remoting

import (
	"bytes"
	"maps"
	"testing"
)

func FuzzDecode(f *testing.F) {
	frame, _ := Command{Code: 22, Opaque: 7, Flag: replyFlag, Remark: "none", Fields: map[string]string{"offset": "1"}, Body: []byte("{}")}.encode()
	for _, seed := range [][]byte{frame, frame[:20], []byte("HTTP/1.1 400 Bad Request"), {0, 0, 0, 3, 0, 0, 0, 0}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := decode(bytes.NewReader(data))
		if err != nil {
			return
		}
		frame, err := first.encode()
		if err != nil {
			t.Fatal(err)
		}
		second, err := decode(bytes.NewReader(frame))
		if err != nil || second.Code != first.Code || second.Opaque != first.Opaque || !maps.Equal(second.Fields, first.Fields) || !bytes.Equal(second.Body, first.Body) {
			t.Fatalf("%+v became %+v, %v", first, second, err)
		}
	})
}
