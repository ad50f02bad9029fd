package fleet

import (
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/internal/demo"
	"github.com/lastcall/lastcall/internal/fleet"
	"github.com/lastcall/lastcall/internal/remoting"
)

// lockLease is short, yet does not expire under a live worker on a loaded machine.
const lockLease = 6 * time.Second

func TestRocketMQ(t *testing.T) {
	cluster, err := servers.RocketMQConfig{LockLease: lockLease}.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	config := demo.Config{Broker: rocketmq.Broker{NameServers: []string{cluster.Addr}, LockLease: lockLease}}

	t.Run("DemoRunsAndCleansUp", func(t *testing.T) {
		t.Log(runDemo(t, "--rocketmq", cluster.Addr, "--lock-lease", lockLease.String()))
		checkRocketMQIsClean(t, cluster)
	})
	t.Run("DrillPassesTheExampleAndCleansUp", func(t *testing.T) {
		drillExample(t, "rocketmq", "--rocketmq", cluster.Addr)
		checkRocketMQIsClean(t, cluster)
	})
	t.Run("GracefulRestartsLoseRepeatAndReorderNothing", func(t *testing.T) { checkGracefulRestarts(t, config) })
	t.Run("KillsAndABrokerRestartLoseNothingAndApplyNothingTwice", func(t *testing.T) { checkKillsAndRestart(t, cluster, config) })
}

func checkKillsAndRestart(t *testing.T, cluster *servers.RocketMQ, config demo.Config) {
	ctx := t.Context()
	config.Kill, config.DB = true, demo.Embedded
	rig := newRig(t, config)
	sizes := waves(2)
	for wave, size := range sizes {
		// The jitter spreads the kills over the commit interval.
		must(t, rig.Work(ctx, time.Second+rand.N(time.Second)))
		_, err := rig.Stop(ctx, fleet.Kill, rig.Workers()[:size]...)
		must(t, err)
		if wave == len(sizes)/2 { // while the dead still hold locks, which the restart forgets
			began := time.Now()
			must(t, cluster.Restart(ctx))
			t.Logf("the broker restarted in %v", time.Since(began).Round(time.Millisecond))
		}
		_, err = rig.Launch(size)
		must(t, err)
	}
	result := finish(t, rig)
	if *result.Effects != (demo.Effects{}) {
		t.Errorf("want one row for each message, got %+v", *result.Effects)
	}
	if result.Tally.Repeated == 0 {
		t.Error("no delivery was repeated, so the run proves too little")
	}
}

// checkRocketMQIsClean looks for a demo's or a drill's name among the topics and groups.
func checkRocketMQIsClean(t *testing.T, cluster *servers.RocketMQ) {
	t.Helper()
	var client remoting.Client
	defer client.Close()
	for _, list := range []struct {
		what, addr string
		code       int
	}{
		{"name server's topics", cluster.Addr, 206},
		{"broker's topics", cluster.Brokers[0], 21},
		{"broker's groups", cluster.Brokers[0], 201},
	} {
		reply, err := client.Call(t.Context(), list.addr, list.code, nil, nil)
		must(t, err)
		if left := regexp.MustCompile(`[^"]*lastcall-(demo|drill)-[^"]*`).FindAll(reply.Body, -1); len(left) > 0 || len(reply.Body) == 0 {
			t.Errorf("the %s (%d bytes) still have %s", list.what, len(reply.Body), left)
		}
	}
}
