// Package campaign_test drives a fleet under load through random faults, on both
// brokers, and judges the library's promises by what the servers then hold.
package campaign_test

import (
	"context"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	seed = flag.Uint64("seed", 1, "of the schedule of faults; 0 draws one")
	soak = flag.Duration("soak", 0, "inject faults for this long, and also judge stalls and growth; by default each kind is injected once")
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(workerVariable); settings != "" {
		if err := work(context.Background(), settings); err != nil {
			log.Fatal(err)
		}
		return
	}
	if err := flag.Set("test.parallel", "4"); err != nil { // the tests mostly wait
		log.Fatal(err)
	}
	if flag.Parse(); *seed == 0 {
		*seed = rand.Uint64()
	}
	m.Run()
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) cluster{"Kafka": startKafka, "RocketMQ": startRocketMQ} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, start(t), "")
			kinds := r.faultKinds()
			for began := time.Now(); len(r.faults) == 0 || time.Since(began) < *soak; {
				for _, i := range r.random.Perm(len(kinds)) {
					if *soak == 0 || time.Since(began) < *soak {
						r.inject(kinds[i])
					}
				}
			}
			verdict := r.finish()
			if *soak > 0 {
				verdict.judgeEndurance()
			}
			t.Logf("seed %d\n%s", *seed, verdict.summary())
			for _, broken := range verdict.broken {
				t.Error(broken)
			}
		})
	}
}

func TestCheckerCatchesABrokenWorker(t *testing.T) {
	t.Parallel()
	c := startSingleKafka(t)
	for flaw, want := range map[flaw]string{commitsFirst: "no loss", skipsLastCommit: "no repeats", keyOutsideTransaction: "one effect"} {
		t.Run(string(flaw), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c, flaw)
			for range 3 {
				r.inject(faultKind{"SIGTERM", r.replace})
			}
			if broken := r.finish().broken; !slices.ContainsFunc(broken, func(s string) bool { return strings.HasPrefix(s, want) }) {
				t.Errorf("the checker missed %q, and found %q", want, broken)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
