package servers

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

const kafkaImage = "apache/kafka:4.4.0"

const kafkaScript = `
[ -f /tmp/data/meta.properties ] ||
  java -XX:TieredStopAtLevel=1 -cp '/opt/kafka/libs/*' kafka.tools.StorageTool format \
    --cluster-id bGFzdGNhbGwtdGVzdC1pZA --config /tmp/server.properties \
    --add-scram 'SCRAM-SHA-256=[name={user},password={password}]' \
    --add-scram 'SCRAM-SHA-512=[name={user},password={password}]'
exec java -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
  -cp '/opt/kafka/libs/*' kafka.Kafka /tmp/server.properties
`

const kafkaProperties = `
process.roles=broker,controller
node.id=1
log.dirs=/tmp/data
controller.quorum.voters=1@127.0.0.1:9093
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://:{plain},SASL://:{sasl},MTLS://:{mtls},CONTROLLER://127.0.0.1:9093
advertised.listeners=PLAINTEXT://{host}:{plain},SASL://{host}:{sasl},MTLS://{host}:{mtls}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL:SASL_SSL,MTLS:SSL,CONTROLLER:PLAINTEXT

ssl.keystore.type=PEM
ssl.keystore.location=/tmp/server.pem
ssl.truststore.type=PEM
ssl.truststore.location=/tmp/ca.pem
listener.name.mtls.ssl.client.auth=required

sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
listener.name.sasl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;

authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS

auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000

log.cleaner.backoff.ms=250
log.cleaner.min.cleanable.ratio=0.01
log.cleaner.dedupe.buffer.size=33554432
`

// Kafka is one KRaft broker.
//
// It creates no topics by itself, forms groups without the initial delay, and
// accepts session timeouts from 1 s. It compacts a segment within a second of
// its closing, so give a compacted topic a small segment.ms and keep writing.
//
// Everyone may use a resource that has no ACL. Once it has one, even a denial,
// only clients of Addr and what its ACLs allow get through.
type Kafka struct {
	// Addr is the plaintext listener. Its clients are super users.
	Addr string
	// SASLAddr is the listener for PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512 over
	// TLS; see ClientTLS. Its clients' principal is "User:" + User.
	SASLAddr string
	// User and Password are valid with every SASL mechanism.
	User, Password string
	// MTLSAddr is the listener that requires a client certificate; see
	// MutualTLS. Its clients' principal is "User:CN=client".
	MTLSAddr string

	certs  certs
	server *server
}

// StartKafka starts a broker, and returns once its group coordinator is loaded.
func StartKafka(ctx context.Context) (*Kafka, error) {
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	k := &Kafka{
		Addr: addr(ports[0]), SASLAddr: addr(ports[1]), MTLSAddr: addr(ports[2]),
		User: user, Password: rand.Text(),
	}
	if k.certs, err = newCerts(); err != nil {
		return nil, fmt.Errorf("servers: make certificates: %w", err)
	}
	key, err := keyPEM(k.certs.server)
	if err != nil {
		return nil, fmt.Errorf("servers: encode key: %w", err)
	}
	fill := strings.NewReplacer(
		"{host}", host, "{user}", k.User, "{password}", k.Password,
		"{plain}", strconv.Itoa(ports[0]), "{sasl}", strconv.Itoa(ports[1]), "{mtls}", strconv.Itoa(ports[2]),
	).Replace
	k.server, err = start(ctx, spec{
		name:   "Kafka",
		image:  kafkaImage,
		script: fill(kafkaScript),
		files: map[string]string{
			"/tmp/server.properties": fill(kafkaProperties),
			"/tmp/server.pem":        key + certPEM(k.certs.server),
			"/tmp/ca.pem":            certPEM(k.certs.ca),
		},
		ports: ports,
		ready: func(context.Context) error { return k.withBroker(brokerReady) },
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// ClientTLS returns a new configuration that trusts the broker.
func (k *Kafka) ClientTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(k.certs.ca.Leaf)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// MutualTLS is ClientTLS with a client certificate that the broker trusts.
func (k *Kafka) MutualTLS() *tls.Config {
	c := k.ClientTLS()
	c.Certificates = []tls.Certificate{k.certs.client}
	return c
}

// CreateTopic creates a topic with the given topic-level settings, and returns
// once the broker leads every partition. It fails if the topic exists.
func (k *Kafka) CreateTopic(name string, partitions int, config map[string]string) error {
	detail := &sarama.TopicDetail{
		NumPartitions: int32(partitions), ReplicationFactor: 1, ConfigEntries: map[string]*string{},
	}
	for key, value := range config {
		detail.ConfigEntries[key] = &value
	}
	admin, err := sarama.NewClusterAdmin([]string{k.Addr}, clientConfig())
	if err == nil {
		err = errors.Join(admin.CreateTopic(name, detail, false), admin.Close())
	}
	if err == nil {
		err = poll(context.Background(), func(context.Context) error {
			return k.withBroker(func(b *sarama.Broker) error { return leads(b, name) })
		})
	}
	if err != nil {
		return fmt.Errorf("servers: create topic %q: %w", name, err)
	}
	return nil
}

// Restart stops the broker cleanly and starts it with the same addresses and
// data. It returns once all partitions and the group coordinator are back.
func (k *Kafka) Restart(ctx context.Context) error { return k.server.restart(ctx) }

// Freeze suspends the broker until Thaw. Its sockets stay open and new
// connections succeed, but nothing is answered.
func (k *Kafka) Freeze(ctx context.Context) error {
	return withEngine(ctx, "freeze Kafka", func(engine *client.Client) error {
		_, err := engine.ContainerPause(ctx, k.server.ctr.ID, client.ContainerPauseOptions{})
		return err
	})
}

// Thaw resumes a frozen broker, and returns once it is ready as after Restart.
func (k *Kafka) Thaw(ctx context.Context) error {
	return withEngine(ctx, "thaw Kafka", func(engine *client.Client) error {
		if _, err := engine.ContainerUnpause(ctx, k.server.ctr.ID, client.ContainerUnpauseOptions{}); err != nil {
			return err
		}
		return k.server.waitReady(ctx)
	})
}

// Close kills the broker, frozen or not, and removes its data.
func (k *Kafka) Close() error { return k.server.close() }

func withEngine(ctx context.Context, action string, f func(*client.Client) error) error {
	engine, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err == nil {
		err = errors.Join(f(engine.Client), engine.Close())
	}
	if err != nil {
		return fmt.Errorf("servers: %s: %w", action, err)
	}
	return nil
}

func clientConfig() *sarama.Config {
	c := sarama.NewConfig()
	c.Version = sarama.V3_0_0_0
	c.Admin.Timeout = c.Net.ReadTimeout
	return c
}

// withBroker calls f with a new connection, on which nothing is cached or retried.
func (k *Kafka) withBroker(f func(*sarama.Broker) error) error {
	c := clientConfig()
	c.Net.DialTimeout, c.Net.ReadTimeout = probeTimeout, probeTimeout
	b := sarama.NewBroker(k.Addr)
	if err := b.Open(c); err != nil {
		return err
	}
	defer b.Close()
	return f(b)
}

func brokerReady(b *sarama.Broker) error {
	// The first look-up of a coordinator creates the offsets topic.
	const group = "servers-probe"
	found, err := b.FindCoordinator(&sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: group})
	if err != nil {
		return err
	}
	if err := kafkaError(found.Err); err != nil {
		return fmt.Errorf("find coordinator: %w", err)
	}
	offsets, err := b.FetchOffset(sarama.NewOffsetFetchRequest(clientConfig().Version, group, nil))
	if err != nil {
		return err
	}
	if err := kafkaError(offsets.GroupError()); err != nil {
		return fmt.Errorf("fetch offsets: %w", err)
	}
	return leads(b)
}

// leads checks that b serves every partition of the topics, or of all topics if
// none is named. Metadata alone names a leader before it has opened its log.
func leads(b *sarama.Broker, topics ...string) error {
	meta, err := b.GetMetadata(&sarama.MetadataRequest{Version: 7, Topics: topics})
	if err != nil {
		return err
	}
	req := &sarama.OffsetRequest{Version: 2}
	for _, t := range meta.Topics {
		if err := kafkaError(t.Err); err != nil {
			return fmt.Errorf("topic %s: %w", t.Name, err)
		}
		for _, p := range t.Partitions {
			if err := kafkaError(p.Err); err != nil {
				return fmt.Errorf("partition %s/%d: %w", t.Name, p.ID, err)
			}
			req.AddBlock(t.Name, p.ID, sarama.OffsetNewest, 1)
		}
	}
	resp, err := b.GetAvailableOffsets(req)
	if err != nil {
		return err
	}
	for topic, blocks := range resp.Blocks {
		for partition, block := range blocks {
			if err := kafkaError(block.Err); err != nil {
				return fmt.Errorf("partition %s/%d: %w", topic, partition, err)
			}
		}
	}
	return nil
}

func kafkaError(code sarama.KError) error {
	if errors.Is(code, sarama.ErrNoError) {
		return nil
	}
	return code
}
