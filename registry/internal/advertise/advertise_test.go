package advertise

import (
	"net"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	for have, want := range map[string]string{
		"127.0.0.1 fe80::1 2001:db8::1 10.0.0.7 10.0.0.8": "10.0.0.7",
		"169.254.1.1 fe80::1 2001:db8::1":                 "2001:db8::1",
		"127.0.0.1 ::1":                                   "",
	} {
		var addrs []net.Addr
		for ip := range strings.FieldsSeq(have) {
			addrs = append(addrs, &net.IPNet{IP: net.ParseIP(ip)})
		}
		if got, err := choose(addrs); got != want || (err != nil) != (want == "") {
			t.Errorf("of %s: got %q, %v; want %q", have, got, err, want)
		}
	}
}
