// Package registry_test runs the Eureka adapter against a real server.
package registry_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/registry/eureka"
	"github.com/lastcall/lastcall/registry/registrytest"
)

var server *servers.Eureka

func TestMain(m *testing.M) {
	servers.Main(m, 2, servers.Into(&server, func(ctx context.Context) (*servers.Eureka, error) {
		return servers.StartEureka(ctx, "../../bin/eureka.tar")
	}))
}

func TestEureka(t *testing.T) {
	t.Parallel()
	registrytest.TestRegistrar(t, registrytest.Harness{Addr: server.Addr, New: newRegistrar, Listed: listed})
}

func TestEurekaForgetsTheInstance(t *testing.T) {
	t.Parallel()
	const port = 1
	r := newRegistrar(t, server.Addr, port)
	must(t, r.Register(t.Context()))
	call(t, http.MethodDelete, "/BILLING/"+url.PathEscape(id(port)), nil)
	time.Sleep(r.Staleness()) // a listing after this is not the first one, still cached
	for end := time.Now().Add(30 * time.Second); !listed(t, port); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			t.Error("no heartbeat registered it again")
			break
		}
	}
	must(t, r.Deregister(t.Context()))
}

// id needs escaping.
func id(port int) string { return fmt.Sprint("pod é?#;%:", port) }

func newRegistrar(t *testing.T, addr string, port int) lifecycle.Registrar {
	r, err := eureka.New(eureka.Config{
		URLs: []string{"http://" + addr + "/eureka"}, App: "billing", IP: "127.0.0.1", Port: port, ID: id(port),
		Metadata: map[string]string{"zone": "a"}, Heartbeat: time.Second, Timeout: 20 * time.Second,
		Staleness: servers.EurekaCache + 2*time.Second, // with room for a busy machine
	})
	must(t, err)
	return r
}

// listed reads the whole list, as clients do. Unlike apps/APP/ID, that comes from the server's cache.
func listed(t *testing.T, port int) bool {
	type instance struct {
		IP     string `xml:"ipAddr"`
		Port   int    `xml:"port"`
		Status string `xml:"status"`
		Zone   string `xml:"metadata>zone"`
	}
	var list struct {
		Instances []instance `xml:"application>instance"`
	}
	call(t, http.MethodGet, "", &list)
	return slices.Contains(list.Instances, instance{"127.0.0.1", port, "UP", "a"})
}

func call(t *testing.T, method, path string, into any) {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+server.Addr+"/eureka/apps"+path, nil)
	must(t, err)
	request.Header.Set("Accept", "application/xml")
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatal(method, path, response.Status)
	}
	if into != nil {
		must(t, xml.NewDecoder(response.Body).Decode(into))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
