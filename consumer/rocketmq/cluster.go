package rocketmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/remoting"
)

// routeLifetime is how long a route is used before the name servers are asked again.
const routeLifetime = 10 * time.Second

// cluster is the connections, and what the name servers have said.
type cluster struct {
	*remoting.Client
	// pulls has connections of its own, so that a lock's renewal never waits behind messages.
	pulls *remoting.Client

	mu          sync.Mutex
	nameServers []string // in the order to try
	routes      map[string]knownRoute
	refreshing  map[string]bool
}

type knownRoute struct {
	remoting.Route
	at time.Time
}

func newCluster(b Broker) *cluster {
	client := func() *remoting.Client {
		c := &remoting.Client{AccessKey: b.AccessKey, SecretKey: b.SecretKey}
		if b.UnverifiedTLS {
			c.TLS = &tls.Config{InsecureSkipVerify: true} // as the client, and as the option's name says
		}
		return c
	}
	return &cluster{Client: client(), pulls: client(), nameServers: slices.Clone(b.NameServers), routes: map[string]knownRoute{}, refreshing: map[string]bool{}}
}

func (c *cluster) Close() {
	c.Client.Close()
	c.pulls.Close()
}

var errNoTopic = errors.New("it does not exist, or its brokers are down")

// route returns the known route, and has an old one refreshed in the background:
// brokers work on without their name servers, and a lock's renewal cannot wait for one.
func (c *cluster) route(ctx context.Context, topic string) (remoting.Route, error) {
	c.mu.Lock()
	known, ok := c.routes[topic]
	if ok && time.Since(known.at) > routeLifetime && !c.refreshing[topic] {
		c.refreshing[topic] = true
		go func() {
			_, _ = c.ask(context.Background(), topic) // Close ends it
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.refreshing, topic)
		}()
	}
	c.mu.Unlock()
	if ok {
		return known.Route, nil
	}
	if !validName.MatchString(topic) {
		return remoting.Route{}, errors.New("a RocketMQ topic's name may have only letters, digits, - and _")
	}
	return c.ask(ctx, topic)
}

func (c *cluster) lastRoute(topic string) remoting.Route {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.routes[topic].Route
}

func (c *cluster) ask(ctx context.Context, topic string) (remoting.Route, error) {
	c.mu.Lock()
	nameServers := slices.Clone(c.nameServers)
	c.mu.Unlock()
	var errs []error
	unknown := false
	for i, addr := range nameServers {
		route, err := c.Route(ctx, addr, topic)
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.nameServers = slices.Concat(nameServers[i:], nameServers[:i])
			c.routes[topic] = knownRoute{route, time.Now()}
			return route, nil
		}
		unknown = unknown || remoting.Refused(err, remoting.NoTopic)
		errs = append(errs, fmt.Errorf("name server %w", err))
	}
	if unknown {
		return remoting.Route{}, errNoTopic
	}
	return remoting.Route{}, errors.Join(errs...)
}

// onMaster calls do with the address of the queue's broker. A failure to reach it has the route asked for again.
func (c *cluster) onMaster(ctx context.Context, q remoting.Queue, do func(addr string) error) error {
	route, err := c.route(ctx, q.Topic)
	if err != nil {
		return err
	}
	err = fmt.Errorf("broker %q has no master", q.Broker)
	if addr, ok := route.Masters[q.Broker]; ok {
		err = do(addr)
	}
	if _, answered := errors.AsType[*remoting.Refusal](err); err != nil && !answered && ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.routes[q.Topic] = knownRoute{Route: c.routes[q.Topic].Route}
	}
	return err
}

func (c *cluster) pull(ctx context.Context, p remoting.Pull) (pulled remoting.Pulled, err error) {
	err = c.onMaster(ctx, p.Queue, func(addr string) (err error) {
		pulled, err = c.pulls.Pull(ctx, addr, p)
		return err
	})
	return pulled, err
}

func (c *cluster) end(ctx context.Context, q remoting.Queue) (end int64, err error) {
	err = c.onMaster(ctx, q, func(addr string) (err error) {
		end, err = c.End(ctx, addr, q)
		return err
	})
	return end, err
}
