package shutdown

import "time"

// The kubelet's own back-off between restarts of a container.
const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 5 * time.Minute
	backoffReset = 2 * maxBackoff
)

// DeadEssential returns an essential container of the pod that has died in the
// pod's present sandbox.
func DeadEssential(pod Pod, plan Plan) (Container, bool) {
	if pod.RestartPolicy != RestartAlways || pod.Deleted || pod.Finished || !pod.SandboxReady {
		return Container{}, false
	}
	for _, m := range plan.Members {
		if c, _ := pod.Container(m.Name); m.Essential && c.State == Stopped {
			return c, true
		}
	}
	return Container{}, false
}

// Backoff spaces the rebuilds of one pod as the kubelet spaces restarts: none
// before the first, then 10 s, doubling up to 5 min, forgotten after 10 min.
type Backoff struct {
	// Delay is what the next rebuild will wait.
	Delay time.Duration `json:"delay"`
	// Due is the time of the latest rebuild.
	Due time.Time `json:"due"`
}

// After returns the back-off that follows a death at now.
func (b Backoff) After(now time.Time) Backoff {
	if now.Sub(b.Due) > backoffReset {
		b.Delay = 0
	}
	return Backoff{Delay: min(max(2*b.Delay, firstBackoff), maxBackoff), Due: now.Add(b.Delay)}
}
