package remoting

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"strconv"
	"time"
)

// Pull asks for the messages of a queue from an offset.
type Pull struct {
	Group  string
	Queue  Queue
	Offset int64
	Most   int
	// FilterType is TAG or SQL92. The broker compares only the hashes of tags.
	FilterType, Filter string
	// Wait is how long the broker may hold a pull that finds nothing. It looks every 5 s.
	Wait time.Duration
}

// Pulled is the answer to a [Pull].
type Pulled struct {
	Messages []Stored
	// Next is the offset to pull next, and End that of the queue's next message.
	Next, End int64
	// Moved says that retention or an operator has put the position at Next.
	Moved bool
}

// Stored is a message as the broker keeps it. Its bytes are those of the reply.
type Stored struct {
	Offset, LogOffset, BornMillis, StoredMillis int64
	SysFlag, Reconsumes                         int32
	Body                                        []byte
	properties                                  []byte
}

// Pull reads messages, and commits nothing.
func (c *Client) Pull(ctx context.Context, addr string, p Pull) (Pulled, error) {
	const suspend, hasFilter = 2, 4
	const nothingNew, nothingMatched, moved = 19, 20, 21
	fields, flags := p.Queue.fields(p.Group), hasFilter
	if p.Wait > 0 {
		flags |= suspend
	}
	fields["queueOffset"], fields["maxMsgNums"] = strconv.FormatInt(p.Offset, 10), strconv.Itoa(p.Most)
	fields["sysFlag"], fields["suspendTimeoutMillis"] = strconv.Itoa(flags), strconv.FormatInt(p.Wait.Milliseconds(), 10)
	fields["expressionType"], fields["subscription"], fields["subVersion"], fields["commitOffset"] = p.FilterType, p.Filter, "0", "0"
	reply, err := c.call(ctx, addr, Command{Code: 11, Fields: fields}, p.Wait+2*timeout, nothingNew, nothingMatched, moved)
	if err != nil {
		return Pulled{}, err
	}
	pulled := Pulled{Moved: reply.Code == moved}
	pulled.End, _ = strconv.ParseInt(reply.Fields["maxOffset"], 10, 64)
	if pulled.Next, err = strconv.ParseInt(reply.Fields["nextBeginOffset"], 10, 64); err == nil {
		pulled.Messages, err = decodeStored(reply.Body)
	}
	return pulled, err
}

var errMalformed = errors.New("the broker sent a malformed message")

func decodeStored(data []byte) ([]Stored, error) {
	const bornOnIPv6, storedOnIPv6, longTopic = 1 << 4, 1 << 5, 0xdaa320ab
	all := make([]Stored, 0, 32)
	whole := true
	take := func(n uint64) (field []byte) {
		if whole = whole && n <= uint64(len(data)); whole {
			field, data = data[:n:n], data[n:]
		}
		return field
	}
	number := func(size uint64) uint64 {
		var padded [8]byte
		copy(padded[8-size:], take(size))
		return binary.BigEndian.Uint64(padded[:])
	}
	either := func(condition bool, yes, no uint64) uint64 {
		if condition {
			return yes
		}
		return no
	}
	for len(data) > 0 {
		var s Stored
		before := len(data)
		size, magic := number(4), number(4)
		take(12) // checksum, queue and flag
		s.Offset, s.LogOffset, s.SysFlag, s.BornMillis = int64(number(8)), int64(number(8)), int32(number(4)), int64(number(8))
		take(either(s.SysFlag&bornOnIPv6 != 0, 20, 8)) // the producer's host
		s.StoredMillis = int64(number(8))
		take(either(s.SysFlag&storedOnIPv6 != 0, 20, 8)) // the broker's
		s.Reconsumes = int32(number(4))
		take(8) // a transaction's offset
		s.Body = take(number(4))
		take(number(either(magic == longTopic, 2, 1)))
		s.properties = take(number(2))
		if !whole || size != uint64(before-len(data)) {
			return nil, errMalformed
		}
		all = append(all, s)
	}
	return all, nil
}

// Properties yields each name and value.
func (s *Stored) Properties() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for pair := range bytes.SplitSeq(s.properties, []byte{2}) {
			if name, value, ok := bytes.Cut(pair, []byte{1}); ok && !yield(name, value) {
				return
			}
		}
	}
}

// Property returns one value, or "".
func (s *Stored) Property(name string) string {
	for found, value := range s.Properties() {
		if string(found) == name {
			return string(value)
		}
	}
	return ""
}
