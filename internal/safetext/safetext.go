// Package safetext makes users' text safe to store and to show.
package safetext

import (
	"fmt"
	"strings"
	"unicode"
)

// Error returns err as one line of printable UTF-8, at most limit bytes long.
func Error(err error, limit int) string {
	const cutMark = "…"
	text := fmt.Sprint(err) // unlike err.Error(), survives a nil pointer in the interface
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text[:min(len(text), limit+1)])
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(cutMark)], "") + cutMark
}
