package nacos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"
)

// sdk records when each call ended. The one named slow takes 10 s.
type sdk struct {
	slow   string
	refuse bool
	err    error
	began  time.Time

	mu    sync.Mutex
	calls []string
}

func (s *sdk) call(name string) {
	if name == s.slow {
		time.Sleep(10 * time.Second)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, fmt.Sprint(name, " ", time.Since(s.began)))
}

func (s *sdk) RegisterInstance(vo.RegisterInstanceParam) (bool, error) {
	s.call("register")
	return !s.refuse, s.err
}

func (s *sdk) DeregisterInstance(vo.DeregisterInstanceParam) (bool, error) {
	s.call("deregister")
	return !s.refuse, nil
}

func (s *sdk) CloseClient() { s.call("close") }

func TestCalls(t *testing.T) {
	const all = "connect 0s, register 0s, deregister 0s, close 0s"
	for name, test := range map[string]struct {
		sdk              *sdk
		registers, stops bool
		want             string // a prefix of the calls
	}{
		"accepted":         {&sdk{}, true, true, all},
		"refused":          {&sdk{refuse: true}, false, false, all},
		"failed":           {&sdk{err: errors.New("not connected")}, false, true, all},
		"connect hangs":    {&sdk{slow: "connect"}, false, false, "connect 10s, close 10s"},
		"register hangs":   {&sdk{slow: "register"}, false, false, "connect 0s, register 10s"},
		"deregister hangs": {&sdk{slow: "deregister"}, true, false, "connect 0s, register 0s, close 2s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, err := New(Config{Servers: []constant.ServerConfig{{}}, Service: "billing", IP: "127.0.0.1", Port: 8080})
				if err != nil {
					t.Fatal(err)
				}
				s, dirs := test.sdk, make(chan constant.ClientConfig, 1)
				s.began = time.Now()
				r.connect = func(p vo.NacosClientParam) (client, error) {
					dirs <- *p.ClientConfig
					s.call("connect")
					return s, nil
				}
				bounded := func(call func(context.Context) error) error {
					ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
					defer cancel()
					return call(ctx)
				}
				registered, left := bounded(r.Register), bounded(r.Deregister)
				if took := time.Since(s.began); (registered == nil) != test.registers || (left == nil) != test.stops || took > 4*time.Second {
					t.Errorf("got %v and %v after %v", registered, left, took)
				}
				if r.Register(t.Context()) == nil {
					t.Error("registered after Deregister")
				}
				time.Sleep(time.Minute)
				synctest.Wait()
				if got := strings.Join(s.calls, ", "); !strings.HasPrefix(got, test.want) || !strings.Contains(got, "close") {
					t.Errorf("got %s; want %s, and a close", got, test.want)
				}
				c := <-dirs
				if _, err := os.Stat(c.LogDir); !strings.HasPrefix(c.LogDir, os.TempDir()) || c.CacheDir != c.LogDir || err == nil {
					t.Errorf("%q and %q must be temporary, and removed", c.LogDir, c.CacheDir)
				}
			})
		})
	}
}

func TestMistakes(t *testing.T) {
	_, err := New(Config{Weight: -1, Staleness: 5})
	for want := range strings.FieldsSeq("Port Servers Service Weight Staleness") {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %s in:\n%v", want, err)
		}
	}
}
