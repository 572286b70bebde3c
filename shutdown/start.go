package shutdown

import (
	"cmp"
	"strings"
	"time"
)

const (
	annotationStart = "lastout/start"

	// DefaultStartWait is how long an ordered start waits for a sidecar.
	DefaultStartWait = 2 * time.Minute
)

// ordersStart reports whether the pod or the config asks for an ordered start.
func (p Policy) ordersStart(r *reader) bool {
	value, stated := r.value(annotationStart)
	switch value = strings.ToLower(value); {
	case value == "ordered":
		return true
	case value == "together":
		return false
	case stated:
		r.warn(annotationStart, "ignored: "+quote(value)+` is neither "ordered" nor "together"`)
	}
	return anyGlob(p.StartNamespaces, r.pod.Namespace)
}

// StartLimit is how long an ordered start waits for a sidecar.
func (p Policy) StartLimit() time.Duration { return cmp.Or(p.StartWait, DefaultStartWait) }

// StartsAfter names the sidecars that have to be ready before a container is created:
// those that stop after it.
func (p Plan) StartsAfter(container string) (sidecars []string) {
	own, ok := p.Member(container)
	for _, m := range p.Members {
		if ok && p.OrderedStart && own.Kind == Regular && (m.Kind == Regular || m.Kind == Native) && m.Tier > own.Tier && !isOutgoing(m.Name) {
			sidecars = append(sidecars, m.Name)
		}
	}
	return sidecars
}

// Ready reports whether the container's newest instance has passed its probe, or, with no probe, runs.
func (c Container) Ready() bool { return c.State == Running && (!c.Probed || c.ReadyID == c.ID) }

// Ended reports whether a container of the pod has exited, and will not be started again.
func (p Pod) Ended(c Container) bool { return c.endedForGood(p.RestartPolicy) }
