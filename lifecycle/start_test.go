package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func (r *rig) check(name string, stage Stage, need Need, run func(context.Context) error) {
	r.Check(Check{Name: name, Stage: stage, Need: need, Run: func(ctx context.Context) error {
		r.note("check " + name)
		return run(ctx)
	}})
}

func pass(context.Context) error { return nil }

func (r *rig) noting(name string) part {
	return part{rig: r, name: name, start: func(context.Context, func(error)) error { r.note("start " + name); return nil }}
}

type registry struct {
	rig                  *rig
	staleness            time.Duration
	register, deregister func(context.Context) error
}

func (registry) Name() string               { return "registry" }
func (g registry) Staleness() time.Duration { return g.staleness }

func (g registry) Register(ctx context.Context) error {
	g.rig.note("register")
	return g.register(ctx)
}

func (g registry) Deregister(ctx context.Context) error {
	g.rig.note("deregister")
	return g.deregister(ctx)
}

// begin runs the app until the test ends. Its result is that of Run.
func (r *rig) begin(t *testing.T) (result func() error) {
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = r.run(t.Context(), r.signals)
	}()
	t.Cleanup(func() { <-done })
	return func() error { <-done; return err }
}

func (r *rig) running() *run {
	r.App.mu.Lock()
	defer r.App.mu.Unlock()
	return r.current
}

func (r *rig) ask(path string, change ...func(*http.Request)) int {
	request, response := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8081"+path, nil), httptest.NewRecorder()
	request.RemoteAddr = "127.0.0.1:5000"
	for _, do := range change {
		do(request)
	}
	r.running().probes().ServeHTTP(response, request)
	return response.Code
}

// expectProbes takes the codes of /startupz, /livez and /readyz.
func (r *rig) expectProbes(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	if got := fmt.Sprint(r.ask("/startupz"), r.ask("/livez"), r.ask("/readyz")); got != want {
		t.Errorf("the probes answer %s, want %s", got, want)
	}
}

func TestStartFollowsTheStagesAndRegistersLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		r.Register(registry{r, 0, pass, pass})
		r.Add(r.noting("consumer"))
		r.check("warm-up", StageWarmUp, Required, func(context.Context) error { time.Sleep(2 * time.Second); return nil })
		r.check("broker", StageBroker, Required, pass)
		r.check("cache", StageCache, Degradable, func(context.Context) error { return errors.New("down") })
		r.check("db", StageDatabase, Required, pass)
		r.check("config", StageConfig, Required, pass)
		r.begin(t)
		r.expectProbes(t, "503 200 503")
		time.Sleep(3 * time.Second)
		r.expectProbes(t, "200 200 200")
		r.expect(t, "check config", "check db", "check cache", "check broker", "check warm-up", "start consumer", "register")
		if s := r.Status(); s.State != Running || s.Checks[2] != (CheckStatus{"cache", false, "down"}) {
			t.Errorf("status %+v", s)
		}
	})
}

func TestRequiredCheckFailsTheStartAndABackgroundOneNeverBlocks(t *testing.T) {
	never := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for _, c := range []struct {
		run  func(context.Context) error
		took time.Duration
		want string
	}{
		{func(context.Context) error { return errors.New("refused") }, 0, "check db: refused"},
		{func(context.Context) error { panic("oops") }, 0, "check db: panic: oops"},
		{never, 10 * time.Second, "check db: no success within 10s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, began := newRig(Config{}), time.Now()
			r.Check(Check{Name: "index", Stage: StageConfig, Need: Background, Run: never})
			r.check("db", StageDatabase, Required, c.run)
			r.check("broker", StageBroker, Required, pass)
			r.Add(r.noting("consumer"))
			r.resource("db")
			if err := r.begin(t)(); err == nil || err.Error() != c.want || time.Since(began) != c.took {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
			r.expect(t, "check db", "close db")
		})
	}
}

func TestOutageSparesLivenessAndCountsForReadinessOnlyIfOptedIn(t *testing.T) {
	for optIn, during := range map[bool]string{false: "200 200 200", true: "200 200 503"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(Config{})
			var down atomic.Bool
			r.Check(Check{Name: "db", Stage: StageDatabase, Readiness: optIn, Run: func(context.Context) error {
				for down.Load() { // as a driver that ignores its context
					time.Sleep(time.Second)
				}
				return nil
			}})
			r.Add(part{rig: r, name: "consumer", stop: taking(14 * time.Second)})
			r.begin(t)
			r.expectProbes(t, "200 200 200")
			down.Store(true)
			time.Sleep(2 * time.Minute)
			r.expectProbes(t, during)
			down.Store(false)
			time.Sleep(10 * time.Second)
			r.expectProbes(t, "200 200 200")
			r.Stop()
			r.expectProbes(t, "200 200 503")
			time.Sleep(13 * time.Second)
			r.expectProbes(t, "200 200 503")
		})
	}
}

func TestStartThatHangsIsUnwoundOnceInReverse(t *testing.T) {
	for _, signal := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r, never := newRig(Config{StartTimeout: 10 * time.Second}), make(chan struct{})
			defer close(never)
			r.Add(part{rig: r, name: "a"}, part{rig: r, name: "b", stop: taking(time.Second)},
				part{rig: r, name: "c", start: func(context.Context, func(error)) error { <-never; return errors.New("late") }})
			r.Register(registry{r, 0, pass, pass})
			if signal {
				r.signalAfter(10*time.Second - 1)
			}
			time.AfterFunc(10*time.Second+1, r.Stop)
			began, result := time.Now(), r.begin(t)
			r.expectProbes(t, "503 200 503")
			err := result()
			if err == nil || strings.Contains(err.Error(), "StartTimeout") == signal || time.Since(began) > 30*time.Second || r.running().wasReady.Load() {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
			r.expect(t, "stop b", "stop a")
		})
	}
}

func TestHookAndSignalShareOneDrainAndOneDeadline(t *testing.T) {
	for _, hooks := range []int{2, 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(Config{PreStop: NoPreStop})
			var first time.Time
			r.Add(part{rig: r, name: "consumer", stop: func(b Budget) (Summary, error) {
				<-b.Work.Done()
				if took := time.Since(first); took != 25*time.Second || b.Commit.Err() != nil {
					t.Errorf("work ended after %v", took)
				}
				return Summary{}, nil
			}})
			result := r.begin(t)
			time.Sleep(time.Hour)
			first = time.Now()
			for range hooks {
				r.ask("/offline")
				time.Sleep(2 * time.Second)
			}
			r.signalAfter(0)
			if err := result(); err != nil {
				t.Error(err)
			}
			r.expect(t, "stop consumer")
		})
	}
}

func TestOnlyLoopbackOrTheTokenCanStopTheProcess(t *testing.T) {
	const token = "0123456789abcdef"
	from := func(addr string) func(*http.Request) { return func(r *http.Request) { r.RemoteAddr = addr } }
	with := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	for name, c := range map[string]struct {
		token   string
		request []func(*http.Request)
		allowed bool
	}{
		"loopback":            {"", nil, true},
		"another pod":         {"", []func(*http.Request){from("10.0.0.7:5000")}, false},
		"a sidecar's address": {"", []func(*http.Request){from("127.0.0.6:5000")}, false},
		"a sidecar's header":  {"", []func(*http.Request){with("X-Forwarded-For", "10.0.0.7")}, false},
		"the pod's address":   {"", []func(*http.Request){func(r *http.Request) { r.Host = "10.0.0.9:8081" }}, false},
		"an empty token":      {"", []func(*http.Request){from("10.0.0.7:5000"), with("Authorization", "Bearer ")}, false},
		"the token":           {token, []func(*http.Request){from("10.0.0.7:5000"), with("Authorization", "Bearer "+token)}, true},
		"loopback, tokenless": {token, nil, false},
		"part of the token":   {token, []func(*http.Request){with("Authorization", "Bearer "+token[:15])}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(Config{ControlToken: c.token})
			r.begin(t)
			synctest.Wait()
			if code := r.ask("/offline", c.request...); (code == http.StatusOK) != c.allowed || (r.Status().State != Running) != c.allowed {
				t.Errorf("%s: got %d, and the app is %s", name, code, r.Status().State)
			}
		})
	}
}

func TestRegistrySetsTheWithdrawDelayOrTheStartIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := func(grace time.Duration) (*rig, error) {
			r := newRig(Config{Grace: grace, PreStop: NoPreStop})
			r.Register(registry{r, time.Minute, pass, pass})
			r.signalAfter(time.Second)
			return r, r.begin(t)()
		}
		r, err := run(67 * time.Second)
		if err == nil || !strings.Contains(err.Error(), "at least 1m8s") {
			t.Errorf("got %v", err)
		}
		r.expect(t)
		if r, err = run(68 * time.Second); err != nil || r.Report().Duration != time.Minute {
			t.Errorf("got %v after %v", err, r.Report().Duration)
		}
	})
}

func TestRegistryThatHangsOrFailsHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, never := newRig(Config{}), make(chan struct{})
		defer close(never)
		r.Register(registry{r, 0, func(context.Context) error { return errors.New("timed out") }, func(context.Context) error { <-never; return nil }})
		r.Add(part{rig: r, name: "consumer", stop: taking(time.Second)})
		r.resource("db")
		err := r.begin(t)()
		if !errors.Is(err, ErrUnclean) || !strings.Contains(err.Error(), "cannot register: timed out") || r.Report().Duration != routerDelay {
			t.Errorf("got %v after %v", err, r.Report().Duration)
		}
		r.expect(t, "register", "deregister", "stop consumer", "close db")
	})
}

func TestStopThatFollowsNoSleepWaitsTheWholeWithdrawDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for trigger, want := range map[string]time.Duration{"signal": time.Second, "Stop": routerDelay} {
			r := newRig(Config{PreStop: 4 * time.Second})
			r.Register(registry{r, 0, pass, pass})
			if trigger == "signal" {
				r.signalAfter(time.Second)
			} else {
				time.AfterFunc(time.Second, r.Stop)
			}
			if err := r.begin(t)(); err != nil || r.Report().Duration != want {
				t.Errorf("%s: got %v after %v", trigger, err, r.Report().Duration)
			}
		}
	})
}

func TestDegradableWarmUpThatHangsLetsTheStartGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Config{})
		r.Check(Check{Name: "prices", Need: Degradable, Run: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }})
		r.Add(part{rig: r, name: "consumer", stop: taking(0)})
		r.signalAfter(2 * time.Minute)
		if err := r.begin(t)(); err != nil {
			t.Error(err)
		}
		r.expect(t, "stop consumer")
	})
}
