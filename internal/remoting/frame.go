// Package remoting sends the few RocketMQ requests that the client does not
// export, whose answer it does not read, or that it cannot cancel.
package remoting

import (
	"crypto/hmac"
	"crypto/sha1" // RocketMQ's ACL signs with HMAC-SHA1.
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// MaxFrame is the broker's own limit on a request.
const MaxFrame = 16 << 20

// Command is a request or a reply.
type Command struct {
	Code     int               `json:"code"`
	Language string            `json:"language"`
	Version  int               `json:"version"`
	Opaque   int32             `json:"opaque"`
	Flag     int               `json:"flag"`
	Remark   string            `json:"remark,omitempty"`
	Fields   map[string]string `json:"extFields"`
	Body     []byte            `json:"-"`
}

const replyFlag = 1

// encode writes the frame's length, the header's length, the header in JSON, and the body.
func (c Command) encode() ([]byte, error) {
	header, err := json.Marshal(c)
	frame := make([]byte, 0, 8+len(header)+len(c.Body))
	frame = binary.BigEndian.AppendUint32(frame, uint32(4+len(header)+len(c.Body)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	return append(append(frame, header...), c.Body...), err
}

var errForeign = errors.New("its answer is not in RocketMQ's remoting protocol")

func decode(r io.Reader) (c Command, err error) {
	var sizes [8]byte
	if _, err := io.ReadFull(r, sizes[:]); err != nil {
		return c, err
	}
	// The top byte of the header's length names its encoding, and is zero for JSON.
	frameSize, headerSize := binary.BigEndian.Uint32(sizes[:]), binary.BigEndian.Uint32(sizes[4:])
	if frameSize < 4 || frameSize > MaxFrame || headerSize > frameSize-4 {
		return c, errForeign
	}
	rest := make([]byte, frameSize-4)
	if _, err := io.ReadFull(r, rest); err != nil {
		return c, err
	}
	if err := json.Unmarshal(rest[:headerSize], &c); err != nil {
		return Command{}, fmt.Errorf("%w: %w", errForeign, err)
	}
	c.Body = rest[headerSize:]
	return c, nil
}

// sign covers the fields' values, in the order of their names, and the body.
func (c *Command) sign(accessKey, secretKey string) {
	fields := map[string]string{"AccessKey": accessKey}
	maps.Copy(fields, c.Fields)
	mac := hmac.New(sha1.New, []byte(secretKey))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		mac.Write([]byte(fields[name]))
	}
	mac.Write(c.Body)
	fields["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	c.Fields = fields
}
