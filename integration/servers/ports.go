package servers

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// reservations keeps the sockets of [reserve] from being collected, and so closed.
var reservations sync.Map

// freePorts returns n distinct ports that are this process's until it ends. They lie
// below the ephemeral range, so that no outgoing connection takes one while its server is down.
func freePorts(n int) ([]int, error) {
	const first, count = 20000, 12000
	var ports []int
	var err error
	for range 100 {
		port := first + rand.IntN(count)
		if err = reserve(port); err != nil {
			continue
		}
		if ports = append(ports, port); len(ports) == n {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("servers: no free port: %w", err)
}

// reserve takes the UDP port of the same number as a token. The TCP port is unbound before
// its server starts and during a restart, when another package's tests could otherwise choose it.
func reserve(port int) error {
	token, err := net.ListenPacket("udp", addr(port))
	if err != nil {
		return err
	}
	reservations.Store(port, token)
	l, err := net.Listen("tcp", addr(port))
	if err != nil {
		return err
	}
	return l.Close()
}

func addr(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
