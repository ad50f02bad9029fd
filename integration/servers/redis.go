package servers

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
)

const redisImage = "redis:7.0"

// Protected mode would refuse every client from outside the container.
const redisScript = `exec redis-server --port %d --dir /tmp --save '' --appendonly no --protected-mode no`

// Redis is a Redis server with no password and no persistence.
type Redis struct {
	// Addr is its host and port.
	Addr string

	server *server
}

// StartRedis starts a Redis server.
func StartRedis(ctx context.Context) (*Redis, error) {
	return startRedis(ctx, "", func(r *Redis, ctx context.Context) error { return r.expect(ctx, "PING", "+PONG") })
}

// StartRedisCluster starts a cluster of one node. Like a larger one, it refuses
// a command whose keys are in different slots.
func StartRedisCluster(ctx context.Context) (*Redis, error) {
	return startRedis(ctx, " --cluster-enabled yes --cluster-announce-ip "+host, func(r *Redis, ctx context.Context) error {
		_ = r.expect(ctx, "CLUSTER ADDSLOTSRANGE 0 16383", "+OK") // It fails once the node has them.
		return r.expect(ctx, "EXISTS key", ":0")
	})
}

func startRedis(ctx context.Context, flags string, ready func(*Redis, context.Context) error) (*Redis, error) {
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	r := &Redis{Addr: addr(ports[0])}
	r.server, err = start(ctx, spec{
		name:   "Redis",
		image:  redisImage,
		script: fmt.Sprintf(redisScript, ports[0]) + flags,
		ports:  ports,
		ready:  func(ctx context.Context) error { return ready(r, ctx) },
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Restart stops the server, and returns once it is ready again at the same
// address, with no data.
func (r *Redis) Restart(ctx context.Context) error { return r.server.restart(ctx) }

// Close kills the server.
func (r *Redis) Close() error { return r.server.close() }

// expect sends an inline command and checks the first line of the reply.
func (r *Redis) expect(ctx context.Context, command, want string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	if _, err := fmt.Fprintf(conn, "%s\r\n", command); err != nil {
		return err
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return err
	}
	if reply = strings.TrimSpace(reply); reply != want {
		return fmt.Errorf("%s: got %q, want %q", command, reply, want)
	}
	return nil
}
