package safetext

import "strings"

// Address leaves out a user and password that were written into an address.
func Address(addr string) string {
	if i := strings.LastIndex(addr, "@"); i >= 0 {
		return "…" + addr[i:]
	}
	return addr
}
