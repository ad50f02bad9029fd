package ack

import (
	"math"
	"math/bits"
)

// A rising list of offsets is stored as the gaps between neighbours, each in a
// Rice code with parameter k: gap>>k zero bits, a one bit, and the low k bits.
// With k = 0 that is a plain bitmap, so one code serves dense and sparse lists.

const maxRiceParameter = 62

// fits reports whether every list of at most count offsets within span is sure
// to fit in maxList bytes. Removing an offset saves k+1 bits and adds at most
// one, so a list that fits goes on fitting as its messages settle.
func fits(count int, span int64) bool {
	if span <= maxList*8 {
		return true
	}
	n := int64(count)
	k := bits.Len64(uint64(span/n)) - 1
	return n*int64(k+1)+(span-n)>>k <= maxList*8
}

// appendRice appends the best parameter and the gaps after the first offset.
func appendRice(dst []byte, offsets []int64) []byte {
	gap := func(i int) int64 { return offsets[i] - offsets[i-1] - 1 }
	k, size := 0, int64(math.MaxInt64)
	for try := 0; try <= maxRiceParameter; try++ {
		var total int64
		for i := 1; i < len(offsets); i++ {
			total += gap(i)>>try + int64(try+1)
		}
		if total >= size { // the size is convex in k
			break
		}
		k, size = try, total
	}
	list := make([]byte, (size+7)/8)
	var at int64
	put := func(bit int64) {
		list[at/8] |= byte(bit) << (at % 8)
		at++
	}
	for i := 1; i < len(offsets); i++ {
		at += gap(i) >> k
		put(1)
		for b := range k {
			put(gap(i) >> b & 1)
		}
	}
	return append(append(dst, byte(k)), list...)
}

// readRice reads count offsets that start at first and stay below end.
func readRice(src []byte, count int, first, end int64) (offsets []int64, rest []byte, ok bool) {
	if len(src) == 0 || src[0] > maxRiceParameter || first >= end {
		return nil, nil, false
	}
	k, list := int(src[0]), src[1:]
	at, limit := 0, 8*min(len(list), maxList)
	get := func() int64 {
		at++
		return int64(list[(at-1)/8] >> ((at - 1) % 8) & 1)
	}
	offsets = append(make([]int64, 0, count), first)
	for last := first; len(offsets) < count; {
		var high int64
		for at < limit && list[at/8]>>(at%8)&1 == 0 {
			at++
			high++
		}
		room := end - last - 2 // the largest gap that stays below end
		if at++; at+k > limit || high > room>>k {
			return nil, nil, false
		}
		gap := high << k
		for b := range k {
			gap |= get() << b
		}
		if gap > room {
			return nil, nil, false
		}
		last += gap + 1
		offsets = append(offsets, last)
	}
	return offsets, list[(at+7)/8:], true
}
