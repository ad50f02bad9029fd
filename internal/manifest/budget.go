package manifest

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// budget checks that the worker's stop ends before the kubelet's SIGKILL.
func (j *judge) budget(hook hook) {
	field := j.pod.Spec.Grace
	if j.refusal != nil {
		j.report(fault, "budget", field.line,
			"the worker would refuse to start: "+strings.ReplaceAll(j.refusal.Error(), "\n", "; "),
			"raise Grace and terminationGracePeriodSeconds together, or shorten the rest")
		return
	}
	grace := time.Duration(field.or(30)) * time.Second
	allowed := max(j.config.PreStop, 0)
	end := hook.sleep + j.config.Grace - allowed
	sum := fmt.Sprintf("preStop sleep %s + the worker's stop %s (Grace %s - PreStop %s) = %s",
		seconds(hook.sleep), seconds(j.config.Grace-allowed), seconds(j.config.Grace), seconds(allowed), seconds(end))
	limit := fmt.Sprintf("terminationGracePeriodSeconds %d%s", field.or(30), ifOmitted(field.line))
	raise := fmt.Sprintf("set terminationGracePeriodSeconds to at least %.0f", math.Ceil(end.Seconds()))
	declare := "set the worker's PreStop to " + seconds(hook.sleep)
	unknown := fmt.Sprintf("preStop sleeps %s, but the worker allows for %s: ", seconds(hook.sleep), seconds(allowed))

	// Changing the worker alone is a fix only if it would still start.
	matched := j.config
	matched.Grace, matched.PreStop = grace, max(hook.sleep, j.config.PreStop)
	_, err := matched.Resolve()
	fits := err == nil && grace > 0

	line := j.container.Lifecycle.PreStop.line
	switch surprise := hook.sleep > allowed; {
	case end <= grace && surprise:
		j.report(warning, "pre-stop", line, unknown+sum+", which still fits "+limit, declare+" and its Grace to "+seconds(grace))
	case end <= grace:
	case surprise && fits:
		if grace != j.config.Grace {
			declare += " and its Grace to " + seconds(grace)
		}
		j.report(fault, "pre-stop", line, unknown+sum+", but SIGKILL comes at "+limit, declare+", or "+raise)
	case surprise:
		j.report(fault, "pre-stop", line, unknown+sum+", but SIGKILL comes at "+limit, "shorten the sleep, or "+raise)
	default:
		if fits {
			raise += ", or the worker's Grace to " + seconds(grace)
			if hook.sleep > 0 { // a default PreStop would shrink with Grace
				raise += " with PreStop " + seconds(allowed)
			}
		}
		j.report(fault, "grace", field.line, sum+", but SIGKILL comes at "+limit, raise)
	}
}

// seconds writes d in the manifest's own unit.
func seconds(d time.Duration) string {
	return strconv.FormatFloat(d.Round(time.Millisecond).Seconds(), 'f', -1, 64) + "s"
}
