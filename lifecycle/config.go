package lifecycle

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/internal/mistake"
)

// Config sets up an [App]. The zero value suits a default Kubernetes pod.
type Config struct {
	// Grace is the pod's terminationGracePeriodSeconds. Default: 30 s.
	Grace time.Duration
	// PreStop is how long the pod's preStop hook sleeps. The process cannot see
	// that sleep, and it spends the same grace, so it is taken off the budget.
	// Default: a third of Grace, at most 10 s, in case there is one that nobody
	// declared. [NoPreStop] gives the stop the whole grace.
	PreStop time.Duration
	// Withdraw is how long servers go on serving after readiness has failed, so
	// that routers can forget the instance. Default: 5 s, less a declared PreStop
	// if a signal or the end of Run's context began the stop, or the longest [Registrar.Staleness] if that is more.
	// It is zero without a [Server] or a [Registrar], and with [NoWithdraw].
	Withdraw time.Duration
	// Drain is how long the slowest handler, job or request takes. It limits
	// nothing, but the start is refused unless the budget has room for it. Default: 1 s if there is a withdraw delay.
	Drain time.Duration
	// StartTimeout bounds the whole start: checks, components and registration. Default: 1 minute.
	StartTimeout time.Duration
	// ProbeAddr, such as ":8081", is where to serve the probes, the status and the controls. Default: nowhere.
	ProbeAddr string
	// ControlToken opens the controls to any caller that sends "Authorization:
	// Bearer" and the token, and closes them to all others. Default: only loopback may call them.
	ControlToken string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

const (
	// NoPreStop is the [Config.PreStop] of a pod that has no preStop sleep.
	NoPreStop time.Duration = -1
	// NoWithdraw is the [Config.Withdraw] of servers that no router sends requests to.
	NoWithdraw time.Duration = -1
)

const (
	// minBudget is the shortest stop that leaves time for a commit.
	minBudget = time.Second
	// routerDelay is about how long Kubernetes' endpoints take to reach every proxy.
	routerDelay = 5 * time.Second
)

// Resolve returns the configuration with its defaults, or all its mistakes.
// [App.Run] calls it. The default of Withdraw depends on the wiring, so it stays zero.
func (c Config) Resolve() (Config, error) {
	given := c
	c.Grace = cmp.Or(c.Grace, 30*time.Second)
	c.PreStop = given.preStop(c.Grace)
	c.StartTimeout = cmp.Or(c.StartTimeout, time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	wrong := mistake.List{Prefix: "lifecycle: "}
	wrong.Require(c.StartTimeout >= time.Millisecond, "StartTimeout", "StartTimeout is %v; it must be at least 1ms", c.StartTimeout)
	wrong.Require(c.Drain >= 0, "Drain", "Drain is %v; it must not be negative", c.Drain)
	wrong.Require(c.ControlToken == "" || len(c.ControlToken) >= 16, "ControlToken", "ControlToken must have at least 16 characters")
	wrong.Blame("Grace", given.fit(max(c.Withdraw, 0)))
	return c, wrong.Err()
}

func (c Config) preStop(grace time.Duration) time.Duration {
	return cmp.Or(c.PreStop, min(grace/3, 10*time.Second))
}

// budget returns the time from the first trigger to the exit.
func (c Config) budget(grace time.Duration) time.Duration { return grace - max(c.preStop(grace), 0) }

// fit refuses a grace that leaves no room for the withdrawal and the drain, and names one that does.
func (c Config) fit(withdraw time.Duration) error {
	drain := c.Drain
	if withdraw > 0 {
		drain = cmp.Or(drain, time.Second)
	}
	fits := func(grace time.Duration) bool {
		total := c.budget(grace)
		return total >= minBudget && total-reserveOf(total) >= withdraw+drain
	}
	grace := cmp.Or(c.Grace, 30*time.Second)
	if fits(grace) {
		return nil
	}
	needed := max(max(c.PreStop, 0)+withdraw+drain, time.Second).Truncate(time.Second)
	for range 20 { // the reserve and the default PreStop add at most 15 s
		if !fits(needed) {
			needed += time.Second
		}
	}
	//nolint:staticcheck // It begins with a field's name.
	return fmt.Errorf("Grace is %v, but must be at least %v to cover PreStop %v, Withdraw %v, Drain %v and the time to commit and close",
		grace, needed, max(c.preStop(needed), 0), withdraw, drain)
}
