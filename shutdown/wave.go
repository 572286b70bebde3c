package shutdown

import (
	"slices"
	"strings"
	"time"
)

// systemPriority is the priority of the lower of the two system classes.
const systemPriority = 2_000_000_000

// Wave is a group of pods that stop together at node shutdown. A pod belongs to
// the last wave that matches it, or else to the first. A pod that serves volumes
// belongs to the last wave.
type Wave struct {
	Name string
	// Share is the part of the node's budget, from 0 to 1, that earlier waves
	// must leave to this one when time is short.
	Share float64
	// Grace, if not 0, caps the grace of the wave's pods.
	Grace time.Duration
	// Match takes a pod if any of its entries does.
	Match []Match
	// AllowFrom lists the namespaces whose pods may delay themselves into this
	// wave with lastout/wave. A final "*" matches any ending.
	AllowFrom []string
}

// Match selects the pods that meet all of its conditions.
type Match struct {
	MinPriority *int32
	Namespaces  []string
	// Labels are "key" or "key=value". The pod must have all of them.
	Labels     []string
	OwnerKinds []string
	Static     bool
}

// DefaultWaves returns workloads, then agents, then critical.
func DefaultWaves() []Wave {
	return []Wave{
		{Name: "workloads"},
		{Name: "agents", Share: 0.2, Match: []Match{{OwnerKinds: []string{"DaemonSet"}}}},
		{Name: "critical", Share: 0.2, Match: []Match{{MinPriority: new(int32(systemPriority))}, {Static: true}}},
	}
}

func (p Policy) waves() []Wave {
	if len(p.Waves) == 0 {
		return DefaultWaves()
	}
	return p.Waves
}

func (m Match) takes(pod Pod) bool {
	return (m.MinPriority == nil || pod.Priority >= *m.MinPriority) &&
		(len(m.Namespaces) == 0 || anyGlob(m.Namespaces, pod.Namespace)) &&
		(len(m.OwnerKinds) == 0 || slices.Contains(m.OwnerKinds, pod.OwnerKind())) &&
		(!m.Static || pod.Static) &&
		!slices.ContainsFunc(m.Labels, func(label string) bool { return !hasPair(pod.Labels, label) })
}

// Wave returns the name of the wave in which a pod stops.
func (p Policy) Wave(pod Pod) string { return p.waves()[p.wave(&reader{pod: pod})].Name }

// WaveGrace returns a pod's grace at a node shutdown: its own, unless its wave caps that.
func (p Policy) WaveGrace(pod Pod) time.Duration {
	wave := p.wave(&reader{pod: pod})
	if p.Serves(pod) != "" {
		wave = min(wave, p.matched(pod)) // stopping late costs it no time
	}
	if limit := p.waves()[wave].Grace; limit > 0 {
		return min(limit, p.NeededGrace(pod))
	}
	return p.NeededGrace(pod)
}

// matched returns the last wave that matches a pod, or else the first.
func (p Policy) matched(pod Pod) (wave int) {
	for i, w := range p.waves() {
		if slices.ContainsFunc(w.Match, func(m Match) bool { return m.takes(pod) }) {
			wave = i
		}
	}
	return wave
}

func (p Policy) wave(r *reader) int {
	waves := p.waves()
	own := p.matched(r.pod)
	if p.Serves(r.pod) != "" {
		own = len(waves) - 1
	}
	name, ok := r.value(annotationWave)
	if !ok || !p.covers(r.pod.Namespace) {
		return own
	}
	asked := slices.IndexFunc(waves, func(w Wave) bool { return w.Name == name })
	switch {
	case asked < 0:
		r.warn(annotationWave, "ignored: this node has no wave "+quote(name))
	case asked > own && !anyGlob(waves[asked].AllowFrom, r.pod.Namespace):
		r.warn(annotationWave, "ignored: the node's config does not let this namespace move pods to the later wave "+quote(name))
	default:
		return asked
	}
	return own
}

// The stages of the last wave. Servers outlive their users and need the network, pods on
// the host's network carry the others' traffic, and the API server cannot finish its
// requests without etcd.
const (
	plainStage = iota
	frontEndStage
	storageStage
	hostNetworkStage
	etcdStage
)

var stages = []string{frontEndStage: "storage front ends", storageStage: "storage", hostNetworkStage: "host network", etcdStage: "etcd"}

// stage returns a pod's stage in the last wave. served says that the wave has a server.
func (p Policy) stage(pod Pod, served bool) int {
	s, serves := p.server(pod)
	switch {
	case serves && s.frontEnd:
		return frontEndStage
	case serves:
		return storageStage
	case len(p.waves()) == 1:
		return plainStage
	case pod.Static && (pod.Labels["component"] == "etcd" || strings.HasPrefix(pod.Name, "etcd-")):
		return etcdStage
	case pod.HostNetwork && (!served || !pod.UsesStorage):
		return hostNetworkStage
	}
	return plainStage
}
