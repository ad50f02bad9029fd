package ack

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"
)

// MaxMetadata is the longest that [Position.Text] can be: Kafka's default
// offset.metadata.max.bytes.
const MaxMetadata = 4096

// The format is described in docs/formats.md.
const (
	prefix     = "lc1:"
	markPrefix = "lcm1:"
	// maxBody is what is left for base64 after the prefixes, and the longest mark and offset with their separators.
	maxBody = (MaxMetadata - len(markPrefix) - 20 - len(prefix) - 20) / 4 * 3
	// maxList leaves room in the body for its header and the 16 oldest failures.
	maxList = 2760
)

// Text returns the metadata and the mark, for a broker that stores one text with an offset.
func (p Position) Text() string {
	if p.Mark == 0 {
		return p.Metadata
	}
	return markPrefix + strconv.FormatInt(p.Mark, 10) + ";" + p.Metadata
}

// ParsePosition undoes [Position.Text]. Foreign text becomes metadata, which [Resume] ignores.
func ParsePosition(offset int64, text string) Position {
	rest, marked := strings.CutPrefix(text, markPrefix)
	number, metadata, whole := strings.Cut(rest, ";")
	if mark, err := strconv.ParseInt(number, 10, 64); marked && whole && err == nil && mark > 0 {
		return Position{offset, metadata, mark}
	}
	return Position{Offset: offset, Metadata: text}
}

// snapshot is the part of a ledger that travels to the next owner.
type snapshot struct {
	unsettled []int64 // rising, all below end
	end       int64
	failures  map[int64]Failure
}

func encode(s snapshot) Position {
	if len(s.unsettled) == 0 {
		return Position{Offset: s.end}
	}
	base := s.unsettled[0]
	if int64(len(s.unsettled)) == s.end-base && len(s.failures) == 0 {
		return Position{Offset: base}
	}
	body := binary.AppendUvarint(nil, uint64(s.end-base))
	body = binary.AppendUvarint(body, uint64(len(s.unsettled)))
	body = appendRice(body, s.unsettled)
	for i, offset := range s.unsettled {
		f, failed := s.failures[offset]
		if !failed {
			continue
		}
		longer := binary.AppendUvarint(body, uint64(i))
		longer = binary.AppendUvarint(longer, uint64(min(f.Attempts, math.MaxInt32)))
		longer = binary.AppendUvarint(longer, uint64(max(f.NextTry.UnixMilli(), 0)))
		if len(longer) > maxBody {
			break
		}
		body = longer
	}
	return Position{Offset: base, Metadata: head(base) + base64.RawURLEncoding.EncodeToString(body)}
}

func head(base int64) string { return prefix + strconv.FormatInt(base, 10) + ":" }

// decode reports false for anything but well-formed metadata written for p.Offset.
func decode(p Position) (snapshot, bool) {
	text, ours := strings.CutPrefix(p.Metadata, head(p.Offset))
	if !ours || p.Offset < 0 || len(p.Metadata) > MaxMetadata {
		return snapshot{}, false
	}
	body, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return snapshot{}, false
	}
	ok := true
	next := func(limit int64) int64 {
		v, n := binary.Uvarint(body)
		if ok = ok && n > 0 && v <= uint64(limit); !ok {
			return 0
		}
		body = body[n:]
		return int64(v)
	}
	s := snapshot{end: p.Offset + next(math.MaxInt64-p.Offset), failures: map[int64]Failure{}}
	count := next(maxList * 8)
	if count == 0 {
		return snapshot{}, false
	}
	s.unsettled, body, ok = readRice(body, int(count), p.Offset, s.end)
	for ok && len(body) > 0 {
		offset := s.unsettled[next(count-1)]
		s.failures[offset] = Failure{Attempts: int(next(math.MaxInt32)), NextTry: time.UnixMilli(next(math.MaxInt64))}
	}
	return s, ok
}
