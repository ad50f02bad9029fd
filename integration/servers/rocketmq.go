package servers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/remoting"
)

const rocketMQImage = "apache/rocketmq:5.3.3"

// RocketMQConfig chooses what a RocketMQ cluster has beyond one open broker.
type RocketMQConfig struct {
	// Brokers defaults to 1.
	Brokers int
	// ACL requires the cluster's AccessKey and SecretKey.
	ACL bool
	// LockLease is how long a queue's lock lasts. Default: the broker's 60 s.
	LockLease time.Duration
	// NoRetention deletes each 64 MiB file of messages once it is full, from a minute after the start.
	NoRetention bool
}

// RocketMQ is a name server and its brokers, in one container. Every delay level is 1 s.
type RocketMQ struct {
	// Addr is the name server's host and port.
	Addr string
	// Brokers has each broker's.
	Brokers              []string
	AccessKey, SecretKey string

	server   *server
	creating sync.Mutex
}

// The brokers stop first and by themselves, so that they flush their offsets.
const rocketMQScript = `
run() { exec java -Xmx768m -XX:+UseSerialGC -Drocketmq.home.dir=/tmp/rocketmq -Duser.home=/tmp/rocketmq %s -cp '/home/rocketmq/rocketmq-5.3.3/lib/*' "$@"; }
mkdir -p /tmp/rocketmq/conf
: >/tmp/namesrv.log
run org.apache.rocketmq.namesrv.NamesrvStartup -c /tmp/namesrv.conf >/tmp/namesrv.log &
until grep -q 'boot success' /tmp/namesrv.log; do sleep 0.1; done
brokers=
for conf in /tmp/broker-*.conf; do
  run org.apache.rocketmq.broker.BrokerStartup -c "$conf" &
  brokers="$brokers $!"
done
trap 'kill $brokers; wait $brokers; exit 0' TERM
wait $brokers`

const rocketMQBrokerConfig = `brokerName=broker-%[1]d
namesrvAddr=%[2]s
brokerIP1=127.0.0.1
listenPort=%[3]d
storePathRootDir=/tmp/rocketmq/store-%[1]d
mappedFileSizeCommitLog=67108864
mappedFileSizeConsumeQueue=2000000
cleanFileForciblyEnable=false
diskSpaceWarningLevelRatio=99
brokerFastFailureEnable=false
enablePropertyFilter=true
flushConsumerOffsetInterval=1000
messageDelayLevel=1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s
`

const rocketMQACLConfig = `authenticationEnabled=true
authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider
initAuthenticationUser={"username":"%[1]s","password":"%[2]s"}
innerClientAuthenticationCredentials={"accessKey":"%[1]s","secretKey":"%[2]s"}
authorizationEnabled=true
authorizationMetadataProvider=org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider
`

const rocketMQNoRetentionConfig = `fileReservedTime=0
cleanResourceInterval=500
deleteWhen=00;01;02;03;04;05;06;07;08;09;10;11;12;13;14;15;16;17;18;19;20;21;22;23
`

// Start starts a cluster.
func (config RocketMQConfig) Start(ctx context.Context) (*RocketMQ, error) {
	ports, err := freePorts(1 + max(config.Brokers, 1))
	if err != nil {
		return nil, err
	}
	r := &RocketMQ{Addr: addr(ports[0])}
	var settings, flags string
	if config.ACL {
		r.AccessKey, r.SecretKey = user, "lastcall-secret"
		settings = fmt.Sprintf(rocketMQACLConfig, r.AccessKey, r.SecretKey)
	}
	if config.NoRetention {
		settings += rocketMQNoRetentionConfig
	}
	if config.LockLease > 0 {
		flags = fmt.Sprint("-Drocketmq.broker.rebalance.lockMaxLiveTime=", config.LockLease.Milliseconds())
	}
	files := map[string]string{"/tmp/namesrv.conf": "listenPort=" + strconv.Itoa(ports[0])}
	for i, port := range ports[1:] {
		r.Brokers = append(r.Brokers, addr(port))
		files[fmt.Sprintf("/tmp/broker-%d.conf", i)] = fmt.Sprintf(rocketMQBrokerConfig, i, r.Addr, port) + settings
	}
	r.server, err = start(ctx, spec{
		name: "RocketMQ", image: rocketMQImage, script: fmt.Sprintf(rocketMQScript, flags), files: files, ports: ports,
		ready: r.registered,
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// CreateTopic makes or resizes a topic, with that many queues on each broker, and returns once it is routed.
func (r *RocketMQ) CreateTopic(name string, queues int) error {
	return r.SetWritable(name, queues, true)
}

// SetWritable is [RocketMQ.CreateTopic] that also says whether the topic takes messages.
func (r *RocketMQ) SetWritable(topic string, queues int, writable bool) error {
	// A broker makes topics one at a time, and would keep clients' own requests waiting behind these.
	r.creating.Lock()
	defer r.creating.Unlock()
	client := r.client()
	defer client.Close()
	const updateTopic, inherit, write, read = 17, 1, 2, 4
	permission, readable, written := read, queues*len(r.Brokers), 0
	if writable {
		permission, written = read|write, readable
	}
	return poll(context.Background(), func(ctx context.Context) error {
		if route, err := client.Route(ctx, r.Addr, topic); err == nil && len(route.Readable) == readable && len(route.Writable) == written {
			return nil
		}
		// Of two changes that a broker announces under one version number, the name server drops the
		// second, and the broker ignores a request that changes nothing. So each try differs, in an unused bit.
		defer func() { permission ^= inherit }()
		for _, broker := range r.Brokers {
			_, err := client.Call(ctx, broker, updateTopic, map[string]string{
				"topic": topic, "defaultTopic": "TBW102", "readQueueNums": strconv.Itoa(queues), "writeQueueNums": strconv.Itoa(queues),
				"perm": strconv.Itoa(permission), "topicFilterType": "SINGLE_TAG", "order": "false",
			}, nil)
			if err != nil {
				return err
			}
		}
		return fmt.Errorf("the name server does not have the new route of %s", topic)
	})
}

// AwaitDeletion returns the oldest offset of the topic's first queue, once that is no longer zero.
func (r *RocketMQ) AwaitDeletion(ctx context.Context, topic string) (oldest int64, err error) {
	client := r.client()
	defer client.Close()
	err = poll(ctx, func(ctx context.Context) (err error) {
		if oldest, err = client.Oldest(ctx, r.Brokers[0], remoting.Queue{Topic: topic, Broker: "broker-0"}); err == nil && oldest == 0 {
			return errors.New("no message has been deleted")
		}
		return err
	})
	return oldest, err
}

// registered asks the name server whether it knows every broker.
func (r *RocketMQ) registered(ctx context.Context) error {
	client := r.client()
	defer client.Close()
	route, err := client.Route(ctx, r.Addr, "TBW102")
	if err == nil && len(route.Masters) < len(r.Brokers) {
		err = fmt.Errorf("%d of %d brokers have registered", len(route.Masters), len(r.Brokers))
	}
	return err
}

func (r *RocketMQ) client() *remoting.Client {
	return &remoting.Client{AccessKey: r.AccessKey, SecretKey: r.SecretKey}
}

// Restart stops the cluster in good order, and returns once it is ready again, at the same addresses and with the same data.
func (r *RocketMQ) Restart(ctx context.Context) error { return r.server.restart(ctx) }

// Close kills the cluster and removes its data.
func (r *RocketMQ) Close() error { return r.server.close() }
