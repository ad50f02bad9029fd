// Package advertise works out the address that an instance gives to a registry.
package advertise

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// IP checks ip and port, and returns ip. For an empty one it returns the first
// address of an interface that is up, IPv4 before IPv6. It sends nothing.
func IP(ip string, port int) (string, error) {
	if port < 1 || port > 65535 {
		return "", fmt.Errorf("the Port is %d; it must be from 1 to 65535", port)
	}
	if ip != "" {
		if addr, err := netip.ParseAddr(ip); err != nil || addr.IsUnspecified() {
			return "", fmt.Errorf("the IP %q is not an address that others can call", ip)
		}
		return ip, nil
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return "", fmt.Errorf("set IP: %w", err)
	}
	var all []net.Addr
	for _, i := range interfaces {
		if addrs, err := i.Addrs(); err == nil && i.Flags&net.FlagRunning != 0 && i.Flags&net.FlagLoopback == 0 {
			all = append(all, addrs...)
		}
	}
	return choose(all)
}

func choose(addrs []net.Addr) (string, error) {
	for _, v4 := range []bool{true, false} {
		for _, addr := range addrs {
			if n, ok := addr.(*net.IPNet); ok && n.IP.IsGlobalUnicast() && (n.IP.To4() != nil) == v4 {
				return n.IP.String(), nil
			}
		}
	}
	return "", errors.New("set IP: no interface has an address that others can call")
}
