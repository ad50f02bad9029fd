package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/guard"
	"github.com/lastcall/lastcall/internal/wait"
)

// Registrar lists the instance in a service registry. The packages under registry have adapters.
type Registrar interface {
	// Name identifies the registry in logs and errors.
	Name() string
	// Register lists the instance, and keeps it listed until Deregister. ctx bounds only this call.
	Register(ctx context.Context) error
	// Deregister takes the instance off the list for good, and frees what Register
	// holds. It also follows a Register that failed, since that may yet take effect.
	Deregister(ctx context.Context) error
	// Staleness is how long after Deregister the registry's readers may still list the instance.
	Staleness() time.Duration
}

// deregisterTimeout is all that a registry that hangs can add to a stop.
const deregisterTimeout = 2 * time.Second

// withdrawDelay applies the default of [Config.Withdraw], for a stop that follows a preStop sleep of the given length.
func (a *App) withdrawDelay(slept time.Duration) (delay time.Duration) {
	switch {
	case len(a.servers) == 0 && len(a.registrars) == 0:
		return 0
	case a.config.Withdraw != 0:
		return max(a.config.Withdraw, 0)
	}
	delay = max(routerDelay-max(slept, 0), 0)
	for _, registrar := range a.registrars {
		delay = max(delay, registrar.Staleness())
	}
	return delay
}

func (r *run) register(starting context.Context) {
	for _, registrar := range r.app.registrars {
		if starting.Err() != nil {
			return
		}
		if drill.Suspends(registrar.Name(), r.logger) {
			continue
		}
		if r.withdrawDelay < registrar.Staleness() {
			r.logger.Warn("Withdraw is shorter than the registry's readers keep their list: requests will fail at each stop",
				"registry", registrar.Name(), "withdraw", r.withdrawDelay, "staleness", registrar.Staleness())
		}
		returned := make(chan struct{})
		r.registered = append(r.registered, registration{registrar, returned})
		err := await(starting, guard.Go(func() error {
			defer close(returned)
			return registrar.Register(starting)
		}))
		if err != nil && r.running.Err() == nil {
			r.fail(registrar.Name(), fmt.Errorf("cannot register: %w", err))
		}
	}
}

type registration struct {
	Registrar
	returned <-chan struct{} // Register has
}

// withdraw leaves the registries, and returns once routers have forgotten the instance, or work ends.
func (r *run) withdraw(work context.Context) {
	limit, cancel := context.WithTimeout(work, deregisterTimeout)
	defer cancel()
	results := make([]<-chan error, len(r.registered))
	for i, registration := range r.registered {
		results[i] = guard.Go(func() error {
			<-registration.returned
			return registration.Deregister(limit)
		})
	}
	from := r.report.Began // a registry that hangs has already spent some of the delay
	for i, registration := range r.registered {
		if err := await(limit, results[i]); err != nil {
			r.record(fmt.Errorf("%s: %w: did not deregister: %w", registration.Name(), ErrUnclean, err))
		} else {
			from = time.Now()
		}
	}
	if !r.wasReady.Load() {
		return
	}
	wait.Sleep(work, time.Until(from.Add(r.app.withdrawDelay(r.slept))))
}
