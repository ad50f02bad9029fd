// Package nacos lists an instance in Nacos 2 or later, through the official SDK.
// It is a module of its own, so that only its users link the SDK.
package nacos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/clients"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/registry/internal/advertise"
)

// Config describes the servers and the instance. Service, Port, and Servers or Client.Endpoint are required.
type Config struct {
	// Servers are the members of one cluster.
	Servers []constant.ServerConfig
	// Client has the namespace, the credentials and TLS. Without a LogDir, the SDK's
	// warnings go to standard output and to a temporary directory, not beside the
	// executable. The SDK has one logger, set by the last client that the process made.
	Client constant.ClientConfig
	// Service is the name that readers look up.
	Service string
	// Group defaults to "DEFAULT_GROUP", and Cluster to "DEFAULT".
	Group, Cluster string
	// IP is where readers call the instance. Default: the first address of an
	// interface that is up, IPv4 before IPv6. Set it on a host that has several.
	IP string
	// Port is the port that readers call.
	Port int
	// Weight is the instance's share of the calls. Default: 1.
	Weight float64
	// Metadata is shown to readers.
	Metadata map[string]string
	// Staleness is how long readers may list the instance after it has left.
	// Default: 5 s, for subscribers, which the server tells within about a second.
	// Add any cache behind them, such as Spring Cloud LoadBalancer's 35 s.
	Staleness time.Duration
}

// client is the part of the SDK's naming client that is used.
type client interface {
	RegisterInstance(vo.RegisterInstanceParam) (bool, error)
	DeregisterInstance(vo.DeregisterInstanceParam) (bool, error)
	CloseClient()
}

// Registrar is a lifecycle.Registrar for one ephemeral instance. It cannot be reused. It has its
// own SDK client, because a second registration of a service on one client replaces the first.
type Registrar struct {
	config  Config
	connect func(vo.NacosClientParam) (client, error)

	registerOnce, leaveOnce sync.Once
	leave                   chan context.Context // carries Deregister's
	done                    chan struct{}        // closed when keep has returned; nil if it never ran
	left                    error                // keep's result
}

// New checks the configuration. It sends nothing.
func New(c Config) (*Registrar, error) {
	c.Servers, c.Metadata = slices.Clone(c.Servers), maps.Clone(c.Metadata) // the SDK writes to or keeps them
	c.Group = cmp.Or(c.Group, constant.DEFAULT_GROUP)
	c.Cluster = cmp.Or(c.Cluster, "DEFAULT")
	c.Weight = cmp.Or(c.Weight, 1)
	c.Staleness = cmp.Or(c.Staleness, 5*time.Second)

	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("nacos: "+format, args...))
		}
	}
	var err error
	c.IP, err = advertise.IP(c.IP, c.Port)
	require(err == nil, "%w", err)
	require(len(c.Servers) > 0 || c.Client.Endpoint != "", "Servers is empty")
	require(c.Service != "", "Service is empty")
	require(c.Weight > 0, "Weight is %v; it must be positive", c.Weight)
	require(c.Staleness >= time.Millisecond, "Staleness is %v; it must be at least 1ms", c.Staleness)
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	connect := func(p vo.NacosClientParam) (client, error) { return clients.NewNamingClient(p) }
	return &Registrar{config: c, connect: connect, leave: make(chan context.Context, 1)}, nil
}

// Name returns "nacos".
func (r *Registrar) Name() string { return "nacos" }

// Staleness returns [Config.Staleness].
func (r *Registrar) Staleness() time.Duration { return r.config.Staleness }

// Register connects and lists the instance. The SDK lists it again after each
// reconnection, even if Register failed, so Deregister must follow either way.
func (r *Registrar) Register(ctx context.Context) error {
	var registered chan error
	r.registerOnce.Do(func() {
		registered, r.done = make(chan error, 1), make(chan struct{})
		go func() {
			defer close(r.done)
			r.left = r.keep(ctx, registered)
		}()
	})
	if registered == nil {
		return errors.New("nacos: a Registrar registers only once")
	}
	return await(ctx, registered)
}

// Deregister removes the instance and closes the client. If ctx ends first, it returns, and the
// client still closes, once any registration in flight is over. That too removes the instance.
func (r *Registrar) Deregister(ctx context.Context) error {
	r.registerOnce.Do(func() {})
	if r.done == nil {
		return nil
	}
	r.leaveOnce.Do(func() { r.leave <- ctx })
	select {
	case <-r.done:
		return r.left
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// keep owns the client. No call of the SDK takes a context, so callers stop waiting
// for keep instead, and a late registration is still followed by its removal.
func (r *Registrar) keep(starting context.Context, registered chan<- error) error {
	c := r.config
	if c.Client.LogDir == "" {
		dir, err := os.MkdirTemp("", "nacos-")
		if err != nil {
			registered <- fmt.Errorf("set Client.LogDir to a writable directory: %w", err)
			return nil
		}
		defer os.RemoveAll(dir)
		c.Client.LogDir, c.Client.AppendToStdout = dir, true
		c.Client.LogLevel = cmp.Or(c.Client.LogLevel, "warn")
	}
	c.Client.CacheDir = cmp.Or(c.Client.CacheDir, c.Client.LogDir)
	c.Client.NotLoadCacheAtStart = true // this client looks nothing up

	naming, err := r.connect(vo.NacosClientParam{ClientConfig: &c.Client, ServerConfigs: c.Servers})
	if err != nil {
		registered <- err
		return nil
	}
	defer naming.CloseClient()
	if starting.Err() != nil || len(r.leave) > 0 {
		registered <- cmp.Or(context.Cause(starting), context.Canceled)
		return nil
	}
	registered <- accepted(naming.RegisterInstance(vo.RegisterInstanceParam{
		ServiceName: c.Service, GroupName: c.Group, ClusterName: c.Cluster, Ip: c.IP, Port: uint64(c.Port),
		Weight: c.Weight, Metadata: c.Metadata, Enable: true, Healthy: true, Ephemeral: true,
	}))
	return await(<-r.leave, guard.Go(func() error {
		return accepted(naming.DeregisterInstance(vo.DeregisterInstanceParam{
			ServiceName: c.Service, GroupName: c.Group, Cluster: c.Cluster, Ip: c.IP, Port: uint64(c.Port), Ephemeral: true,
		}))
	}))
}

// accepted makes an error of the SDK's (false, nil).
func accepted(ok bool, err error) error {
	if err == nil && !ok {
		return errors.New("the server refused; the SDK's log may say why")
	}
	return err
}

func await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
