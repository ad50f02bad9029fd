package manifest

import (
	"cmp"
	"fmt"
)

// rollout checks that old pods stay until their replacements are ready. Kinds
// that replace in place by design get only warnings.
func (j *judge) rollout() {
	replicas, update := j.spec.Replicas.or(1), j.spec.UpdateStrategy
	unavailable := update.RollingUpdate.MaxUnavailable
	switch {
	case replicas == 0 || update.Type.value == "OnDelete":
	case j.kind == "Deployment":
		j.deploymentRollout(replicas)
	case j.kind == "StatefulSet" && replicas == 1:
		j.report(warning, "rollout", j.spec.Replicas.line, "a StatefulSet stops a pod before it starts the next: 1 replica - 1 = 0 left", "run at least 2 replicas")
	case j.kind == "StatefulSet":
		if down, how := unavailable.of(replicas, roundUp); down > 1 {
			j.report(warning, "rollout", unavailable.line, shortfall(replicas, down, how), "set maxUnavailable to 1")
		}
	case j.kind == "DaemonSet" && unavailable.or(1) > 0:
		j.report(warning, "rollout", unavailable.line, "maxUnavailable is above 0"+ifOmitted(unavailable.line)+", so a node has no worker while its pod is replaced",
			"set maxUnavailable to 0 and maxSurge to 1, if two pods can share a node")
	}
}

func (j *judge) deploymentRollout(replicas int64) {
	const fix = "use a RollingUpdate with maxUnavailable 0 and maxSurge 1 or more"
	s := j.spec.Strategy
	if s.Type.value == "Recreate" {
		j.report(fault, "rollout", s.Type.line, fmt.Sprintf("Recreate stops every pod before it starts one: replicas %d - %[1]d = 0 left", replicas), fix)
		return
	}
	quarter := share{count{value: 25}, true}
	unavailable := cmp.Or(s.RollingUpdate.MaxUnavailable, quarter)
	down, how := unavailable.of(replicas, roundDown)
	if surge, _ := cmp.Or(s.RollingUpdate.MaxSurge, quarter).of(replicas, roundUp); surge == 0 && down == 0 {
		if unavailable.value == 0 {
			j.report(fault, "rollout", unavailable.line, "maxUnavailable and maxSurge are both 0, which Kubernetes refuses", fix)
			return
		}
		down, how = 1, how+", but 1 since maxSurge is 0"
	}
	if down > 0 {
		j.report(fault, "rollout", cmp.Or(unavailable.line, j.spec.Replicas.line), shortfall(replicas, down, how), fix)
	}
}

func shortfall(replicas, down int64, how string) string {
	down = min(down, replicas)
	return fmt.Sprintf("maxUnavailable is %s, so a rollout can drop to %d - %d = %d ready pods", how, replicas, down, replicas-down)
}

type rounding string

const (
	roundUp   rounding = "up"
	roundDown rounding = "down"
)

// of returns the share as a number of pods, and the arithmetic.
func (s share) of(replicas int64, round rounding) (pods int64, how string) {
	if !s.percent {
		return s.value, fmt.Sprint(s.value)
	}
	pods = s.value * replicas / 100
	if round == roundUp {
		pods = (s.value*replicas + 99) / 100
	}
	return pods, fmt.Sprintf("%d%%%s of %d, rounded %s to %d", s.value, ifOmitted(s.line), replicas, round, pods)
}
