package cri

import (
	"cmp"
	"slices"
	"sync"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lastout/lastout/shutdown"
)

// cache holds the details of the containers and sandboxes in the latest lists,
// and of no others.
type cache struct {
	mu        sync.Mutex // guards both maps
	instances map[string]instance
	networks  map[string]network
}

type instance struct {
	details
	// ended is closed once a list shows the instance stopped, or no longer shows it.
	ended chan struct{}
}

type network struct{ read, host bool }

// track makes the cache hold exactly what is listed.
func (c *cache) track(sandboxes []*runtimeapi.PodSandbox, containers []*runtimeapi.Container) {
	c.mu.Lock()
	defer c.mu.Unlock()
	networks := make(map[string]network, len(sandboxes))
	isolated := map[string]bool{}
	for _, s := range sandboxes {
		networks[s.GetId()] = c.networks[s.GetId()]
		if isolating(s.GetRuntimeHandler()) {
			isolated[s.GetId()] = true
		}
	}
	instances := make(map[string]instance, len(containers))
	for _, listed := range containers {
		in, ok := c.instances[listed.GetId()]
		if !ok {
			in.ended = make(chan struct{})
			in.opaque = isolated[listed.GetPodSandboxId()]
		}
		if stateOf(listed.GetState()) == shutdown.Stopped {
			in.end()
		}
		instances[listed.GetId()] = in
	}
	for id, in := range c.instances {
		if _, ok := instances[id]; !ok {
			in.end()
		}
	}
	c.instances, c.networks = instances, networks
}

func (in instance) end() {
	if !in.hasEnded() {
		close(in.ended)
	}
}

func (in instance) hasEnded() bool {
	select {
	case <-in.ended:
		return true
	default:
		return false
	}
}

func (c *cache) instance(id string) (instance, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	in, ok := c.instances[id]
	return in, ok
}

// setDetails keeps the placement that a later status no longer has.
func (c *cache) setDetails(id string, d details) {
	c.mu.Lock()
	defer c.mu.Unlock()
	in, ok := c.instances[id]
	if !ok {
		return
	}
	d.placement = placement{
		pid: cmp.Or(d.pid, in.pid), cgroup: cmp.Or(d.cgroup, in.cgroup),
		score: cmp.Or(d.score, in.score), opaque: d.opaque || in.opaque, stopSignal: cmp.Or(d.stopSignal, in.stopSignal),
	}
	in.details = d
	c.instances[id] = in
}

func (c *cache) lacksNetwork(sandboxID string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, ok := c.networks[sandboxID]
	return ok && !n.read
}

func (c *cache) setNetwork(sandboxID string, host bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.networks[sandboxID]; ok {
		c.networks[sandboxID] = network{read: true, host: host}
	}
}

// fill returns a listed pod with its details, and whether none is missing.
func (c *cache) fill(pod shutdown.Pod) (_ shutdown.Pod, complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.networks[pod.SandboxID]
	pod.HostNetwork, complete = n.host, n.read
	pod.Containers = slices.Clone(pod.Containers)
	for i := range pod.Containers {
		to := &pod.Containers[i].Instance
		d := c.instances[to.ID].details
		complete = complete && d.covers(to.State)
		to.StartedAt, to.Cgroup, to.Score, to.Opaque = d.started, d.cgroup, d.score, d.opaque
		if to.State == shutdown.Stopped && d.state == shutdown.Stopped {
			code := d.exitCode
			to.FinishedAt, to.ExitCode, to.OOMKilled = d.finished, &code, d.oomKilled
		}
	}
	return pod, complete
}
