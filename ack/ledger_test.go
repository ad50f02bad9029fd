package ack_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/ack"
)

func ledgerOf(admitted []int64, settled ...int64) *ack.Ledger {
	l := ack.Resume(ack.Position{Offset: admitted[0]})
	for _, offset := range admitted {
		l.Admit(offset)
	}
	for _, offset := range settled {
		l.Settle(offset)
	}
	return l
}

func TestAbsentOffsetsHoldNothingBack(t *testing.T) {
	l := ledgerOf([]int64{1, 2, 7, 9}, 1, 7, 9)
	if got := l.Position().Offset; got != 2 {
		t.Fatalf("position %d, want 2", got)
	}
	next := ack.Resume(l.Position())
	got := []ack.Admission{next.Admit(2), next.Admit(7), next.Admit(9)}
	if want := []ack.Admission{ack.Admitted, ack.AlreadySettled, ack.AlreadySettled}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	next.Settle(2)
	if got := next.Position(); got != (ack.Position{Offset: 10}) {
		t.Fatalf("position %+v, want a bare 10", got)
	}
}

func TestInheritedGapThatWasCompactedAwayIsDropped(t *testing.T) {
	l := ack.Resume(ledgerOf([]int64{1, 2, 3}, 2).Position())
	l.Admit(3)
	l.Settle(3)
	if got := l.Position(); got != (ack.Position{Offset: 4}) {
		t.Fatalf("position %+v, want a bare 4", got)
	}
}

// Stored metadata must open in every later release, so this text may not change.
func TestVersion1MetadataOpens(t *testing.T) {
	stored := ack.Position{Offset: 100, Metadata: "lc1:100:ZAMEhQ4BAoCg8cKxNA"}
	l := ack.Resume(stored)
	var unsettled []int64
	for offset := l.NextUnsettled(0); offset <= 200; offset = l.NextUnsettled(offset + 1) {
		unsettled = append(unsettled, offset)
	}
	if want := []int64{100, 103, 150, 200}; !slices.Equal(unsettled, want) {
		t.Errorf("unsettled %v, want %v", unsettled, want)
	}
	if got := l.Failure(103); got.Attempts != 2 || got.NextTry.UnixMilli() != 1_800_000_000_000 {
		t.Errorf("failure %+v", got)
	}
	if got := l.Position(); got != stored {
		t.Errorf("rewritten as %+v", got)
	}
}

func TestVersion1CrashMarkOpens(t *testing.T) {
	const stored = "lcm1:803;lc1:100:ZAMEhQ4BAoCg8cKxNA"
	got := ack.ParsePosition(100, stored)
	if want := (ack.Position{Offset: 100, Metadata: "lc1:100:ZAMEhQ4BAoCg8cKxNA", Mark: 803}); got != want || got.Text() != stored {
		t.Errorf("read as %+v, and rewritten as %q", got, got.Text())
	}
}

func TestForeignMetadataIsIgnored(t *testing.T) {
	ours := ledgerOf([]int64{5, 6, 7}, 6, 7).Position()
	for _, p := range []ack.Position{
		{Offset: 5, Metadata: "kgo-member-1"},
		{Offset: 5, Metadata: strings.Replace(ours.Metadata, "lc1", "lc2", 1)},
		{Offset: 5, Metadata: ours.Metadata[:len(ours.Metadata)-2]},
		{Offset: 4, Metadata: ours.Metadata},
	} {
		if got := ack.Resume(p).NextUnsettled(6); got != 6 {
			t.Errorf("%+v skips to %d", p, got)
		}
	}
}

func TestCapacity(t *testing.T) {
	for _, c := range []struct {
		stride  int64
		atLeast int
	}{{1, 22_000}, {30, 3_200}, {6_000, 1_500}, {1 << 45, 400}} {
		l, n := ack.Resume(ack.Position{}), 0
		for l.Admit(int64(n)*c.stride) == ack.Admitted {
			n++
		}
		if n < c.atLeast {
			t.Errorf("with a stride of %d it holds %d unsettled offsets, want %d", c.stride, n, c.atLeast)
		}
	}
}

// A chain of owners admits and settles at random. Each must inherit exactly
// what the last left, within the size limit, with the oldest failures intact.
func TestHandoversKeepTheUnsettledSet(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		stride := int64(1) << random.IntN(30)
		next := random.Int64N(math.MaxInt64 / 2)
		settleShare := random.Float64()
		position := ack.Position{Offset: next}
		var unsettled []int64
		for owner := range 4 {
			l := ack.Resume(position)
			at := position.Offset
			for i, offset := range unsettled {
				if got := l.NextUnsettled(at); got != offset || l.Admit(offset) != ack.Admitted {
					t.Fatalf("seed %d: inherited %d, want %d admitted", seed, got, offset)
				}
				if i < 16 && l.Failure(offset).Attempts != math.MaxInt32-owner+1 {
					t.Fatalf("seed %d: failure %d did not travel", seed, i)
				}
				at = offset + 1
			}
			for tries := 0; tries < 30_000 && l.Admit(next) == ack.Admitted; tries++ {
				unsettled = append(unsettled, next)
				next += 1 + random.Int64N(stride)
			}
			unsettled = slices.DeleteFunc(unsettled, func(offset int64) bool {
				if random.Float64() < settleShare {
					l.Settle(offset)
					return true
				}
				l.Fail(offset, ack.Failure{Attempts: math.MaxInt32 - owner, NextTry: time.Now().Add(math.MaxInt64)})
				return false
			})
			position = l.Position()
			if len(position.Metadata) > ack.MaxMetadata || strings.ContainsFunc(position.Metadata, func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Fatalf("seed %d: metadata of %d bytes: %.40q", seed, len(position.Metadata), position.Metadata)
			}
		}
	}
}

func FuzzResume(f *testing.F) {
	failing := ledgerOf([]int64{3, 4, 90, 1 << 40}, 4)
	failing.Fail(90, ack.Failure{Attempts: 2, NextTry: time.UnixMilli(5)})
	for _, p := range []ack.Position{failing.Position(), ledgerOf([]int64{0, 1, 2}, 1).Position(), {Offset: 7, Metadata: "lc1:7:"}} {
		f.Add(p.Offset, p.Metadata)
	}
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		l := ack.Resume(ack.Position{Offset: offset, Metadata: metadata})
		again := l.Position()
		if again.Offset != offset || len(again.Metadata) > ack.MaxMetadata {
			t.Fatalf("became %+v", again)
		}
		if third := ack.Resume(again).Position(); third != again {
			t.Fatalf("%+v became %+v", again, third)
		}
		if offset < math.MaxInt64 && l.Admit(offset) != ack.Admitted {
			t.Fatal("the committed offset itself is not admitted")
		}
	})
}
