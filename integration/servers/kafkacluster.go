package servers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

// Each broker starts again whenever it exits.
const kafkaClusterScript = `
for id in 1 2 3; do (
  run() { exec java -Xmx512m -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp '/opt/kafka/libs/*' "$@"; }
  (run kafka.tools.StorageTool format --cluster-id bGFzdGNhbGwtdGVzdC1pZA --config /tmp/server-$id.properties)
  while :; do
    run kafka.Kafka /tmp/server-$id.properties &
    echo $! >/tmp/pid-$id
    wait $! || :
  done
) & done
wait`

const kafkaClusterProperties = `
process.roles=broker,controller
node.id=%[1]d
log.dirs=/tmp/data-%[1]d
controller.quorum.voters=1@127.0.0.1:9091,2@127.0.0.1:9092,3@127.0.0.1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://:%[2]d,CONTROLLER://127.0.0.1:909%[1]d
advertised.listeners=PLAINTEXT://127.0.0.1:%[2]d
auto.create.topics.enable=false
min.insync.replicas=2
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=33554432
`

// KafkaCluster is three KRaft brokers in one container. Writes need two replicas in sync.
type KafkaCluster struct {
	Addrs  []string
	server *server
}

// StartKafkaCluster returns once the group coordinator has all its replicas.
func StartKafkaCluster(ctx context.Context) (*KafkaCluster, error) {
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	k, files := new(KafkaCluster), map[string]string{}
	for i, port := range ports {
		k.Addrs = append(k.Addrs, addr(port))
		files[fmt.Sprintf("/tmp/server-%d.properties", i+1)] = fmt.Sprintf(kafkaClusterProperties, i+1, port)
	}
	k.server, err = start(ctx, spec{name: "Kafka cluster", image: kafkaImage, script: kafkaClusterScript, files: files, ports: ports, ready: k.inSync})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// Admin calls do on a new connection, so that nothing is cached.
func (k *KafkaCluster) Admin(do func(sarama.ClusterAdmin) error) error {
	admin, err := sarama.NewClusterAdmin(k.Addrs, clientConfig())
	if err != nil {
		return err
	}
	return errors.Join(do(admin), admin.Close())
}

// AwaitInSync returns once all three brokers answer, and every partition has three replicas in sync.
func (k *KafkaCluster) AwaitInSync(ctx context.Context) error { return poll(ctx, k.inSync) }

func (k *KafkaCluster) inSync(context.Context) error {
	for _, addr := range k.Addrs {
		err := (&Kafka{Addr: addr}).withBroker(func(b *sarama.Broker) error {
			found, err := b.FindCoordinator(&sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: "servers-probe"})
			if err != nil {
				return err
			}
			meta, err := b.GetMetadata(&sarama.MetadataRequest{Version: 7})
			if err != nil {
				return err
			}
			for _, t := range meta.Topics {
				for _, p := range t.Partitions {
					if len(p.Isr) < len(k.Addrs) {
						return fmt.Errorf("%s/%d has the replicas %v in sync", t.Name, p.ID, p.Isr)
					}
				}
			}
			return kafkaError(found.Err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Restart ends broker 1, 2 or 3 with the signal TERM or KILL, and returns once it has caught up again.
func (k *KafkaCluster) Restart(ctx context.Context, id int, signal string) error {
	script := strings.NewReplacer("{id}", strconv.Itoa(id), "{signal}", signal).Replace(
		`old=$(cat /tmp/pid-{id}); kill -{signal} $old; while [ "$(cat /tmp/pid-{id})" = $old ]; do sleep 0.1; done`)
	if status, _, err := k.server.ctr.Exec(ctx, []string{"sh", "-ec", script}); err != nil || status != 0 {
		return errors.Join(fmt.Errorf("servers: restart broker %d: status %d", id, status), err)
	}
	return k.AwaitInSync(ctx)
}

// Close kills the brokers and removes their data.
func (k *KafkaCluster) Close() error { return k.server.close() }
