package campaign_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/integration/servers"
)

// cluster is all that the campaign knows of a broker. An action that it lacks is nil.
type cluster struct {
	endpoint
	// servers are the addresses that a worker must reach beside the endpoint's.
	servers     []string
	createTopic func(name string, partitions int) error
	growTopic   func(name string, partitions int) error
	setWritable func(topic string, writable bool) error
	// restart is given a random number.
	restart     func(ctx context.Context, choice int) error
	moveLeaders func(ctx context.Context, topic string) error
}

func startSingleKafka(t *testing.T) cluster {
	k, err := servers.StartKafka(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, k.Close()) })
	return cluster{endpoint: endpoint{Kafka: []string{k.Addr}}, createTopic: func(name string, n int) error { return k.CreateTopic(name, n, nil) }}
}

func startKafka(t *testing.T) cluster {
	k, err := servers.StartKafkaCluster(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, k.Close()) })
	change := func(do func(sarama.ClusterAdmin) error) error {
		return errors.Join(k.Admin(do), k.AwaitInSync(t.Context()))
	}
	return cluster{
		endpoint: endpoint{Kafka: k.Addrs},
		createTopic: func(name string, n int) error {
			return change(func(a sarama.ClusterAdmin) error {
				return a.CreateTopic(name, &sarama.TopicDetail{NumPartitions: int32(n), ReplicationFactor: 3}, false)
			})
		},
		growTopic: func(name string, n int) error {
			return change(func(a sarama.ClusterAdmin) error { return a.CreatePartitions(name, int32(n), nil, false) })
		},
		setWritable: func(topic string, writable bool) error {
			limit := map[bool]string{true: "1000000", false: "20"}[writable]
			return change(func(a sarama.ClusterAdmin) error {
				return a.IncrementalAlterConfig(sarama.TopicResource, topic, map[string]sarama.IncrementalAlterConfigsEntry{"max.message.bytes": {Value: &limit}}, false)
			})
		},
		restart: func(ctx context.Context, choice int) error {
			return k.Restart(ctx, 1+choice%3, []string{"TERM", "KILL"}[choice/3%2])
		},
		moveLeaders: func(_ context.Context, topic string) error {
			return change(func(a sarama.ClusterAdmin) error {
				return errors.Join(moveLeaders(a, topic), moveLeaders(a, "__consumer_offsets"))
			})
		},
	}
}

// moveLeaders gives each partition to the replica after its leader. That of the offsets is the group's coordinator.
func moveLeaders(admin sarama.ClusterAdmin, topic string) error {
	described, err := admin.DescribeTopics([]string{topic})
	if err != nil {
		return err
	}
	order, all := make([][]int32, len(described[0].Partitions)), []int32{}
	for _, p := range described[0].Partitions {
		next := slices.Index(p.Replicas, p.Leader) + 1
		order[p.ID], all = slices.Concat(p.Replicas[next:], p.Replicas[:next]), append(all, p.ID)
	}
	if err := admin.AlterPartitionReassignments(topic, order); err != nil {
		return err
	}
	results, err := admin.ElectLeaders(sarama.PreferredElection, map[string][]int32{topic: all})
	for _, result := range results[topic] {
		// The brokers' own balancing, or a stale description, may have been there first.
		if code := result.ErrorCode; code != sarama.ErrNoError && code != sarama.ErrElectionNotNeeded {
			err = errors.Join(err, code)
		}
	}
	return err
}

func startRocketMQ(t *testing.T) cluster {
	r, err := servers.RocketMQConfig{LockLease: lease}.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return cluster{
		endpoint: endpoint{RocketMQ: []string{r.Addr}}, servers: r.Brokers,
		createTopic: r.CreateTopic, growTopic: r.CreateTopic,
		setWritable: func(topic string, writable bool) error { return r.SetWritable(topic, partitions, writable) },
		restart:     func(ctx context.Context, _ int) error { return r.Restart(ctx) },
	}
}
