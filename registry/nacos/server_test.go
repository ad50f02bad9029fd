//go:build nacos

package nacos_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/clients"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/model"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/registry/nacos"
	"github.com/lastcall/lastcall/registry/registrytest"
)

// TestServer is run by `make test-nacos`.
func TestServer(t *testing.T) {
	server := findServer(t)
	service, dir := fmt.Sprint("lastcall-", time.Now().UnixNano()), t.TempDir()
	reader, err := clients.NewNamingClient(vo.NacosClientParam{
		ServerConfigs: []constant.ServerConfig{server},
		// By default a subscriber never learns that the last instance has left.
		ClientConfig: &constant.ClientConfig{UpdateCacheWhenEmpty: true, LogDir: dir, CacheDir: dir},
	})
	must(t, err)
	defer reader.CloseClient()

	registrytest.TestRegistrar(t, registrytest.Harness{
		Addr: grpcAddr(server),
		New: func(t *testing.T, addr string, port int) lifecycle.Registrar {
			proxy := parse(t, addr)
			proxy.GrpcPort = proxy.Port
			r, err := nacos.New(nacos.Config{Servers: []constant.ServerConfig{proxy}, Service: service, IP: "127.0.0.1", Port: port})
			must(t, err)
			return r
		},
		// The first call subscribes, and the others read what the server has pushed.
		Listed: func(t *testing.T, port int) bool {
			s, err := reader.GetService(vo.GetServiceParam{ServiceName: service})
			must(t, err)
			return slices.ContainsFunc(s.Hosts, func(i model.Instance) bool {
				return i.Ip == "127.0.0.1" && i.Port == uint64(port) && i.Enable && i.Healthy && i.Weight > 0
			})
		},
	})

	for _, name := range []string{"log", "cache"} {
		if _, err := os.Stat(filepath.Join(filepath.Dir(os.Args[0]), name)); err == nil {
			t.Errorf("%s/ is beside the executable", name)
		}
	}
}

// findServer returns the server at LASTCALL_NACOS, or starts the program at LASTCALL_RNACOS.
func findServer(t *testing.T) constant.ServerConfig {
	if addr := os.Getenv("LASTCALL_NACOS"); addr != "" {
		server := parse(t, addr)
		server.GrpcPort = server.Port + constant.RpcPortOffset
		return server
	}
	server := constant.ServerConfig{IpAddr: "127.0.0.1", Port: freePort(t), GrpcPort: freePort(t)}
	cmd := exec.CommandContext(t.Context(), os.Getenv("LASTCALL_RNACOS"))
	cmd.Dir, cmd.Stderr = t.TempDir(), os.Stderr
	cmd.Env = []string{
		"RUST_LOG=error", "RNACOS_DATA_DIR=" + cmd.Dir, "RNACOS_SDK_HOST=127.0.0.1", "RNACOS_HTTP_CONSOLE_PORT=0",
		fmt.Sprint("RNACOS_HTTP_PORT=", server.Port), fmt.Sprint("RNACOS_GRPC_PORT=", server.GrpcPort),
	}
	if err := cmd.Start(); err != nil {
		t.Fatalf("run `make test-nacos`: %v", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	for end := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		conn, err := net.Dial("tcp", grpcAddr(server))
		if err == nil {
			conn.Close()
			return server
		}
		if time.Now().After(end) {
			t.Fatal(err)
		}
	}
}

func grpcAddr(s constant.ServerConfig) string {
	return net.JoinHostPort(s.IpAddr, strconv.FormatUint(s.GrpcPort, 10))
}

func parse(t *testing.T, addr string) constant.ServerConfig {
	host, port, err := net.SplitHostPort(addr)
	must(t, err)
	number, err := strconv.ParseUint(port, 10, 16)
	must(t, err)
	return constant.ServerConfig{IpAddr: host, Port: number}
}

func freePort(t *testing.T) uint64 {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return parse(t, l.Addr().String()).Port
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
