// Package podcache joins what the runtime, the kernel and the API server say of
// this node's pods into one view.
package podcache

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// Cache holds the node's pods. It is safe for concurrent use, and does no I/O.
type Cache struct {
	wake chan struct{}

	mu     sync.Mutex // guards the rest
	live   map[string]shutdown.Pod
	specs  map[string]shutdown.Pod
	owners map[string]string // sandbox or container id to pod UID
	ended  map[string]bool   // instances that a termination saw exit
	left   map[string]bool   // pods that have left the API, but not the runtime
	dirty  map[string]bool
}

// New returns a cache that starts with the specs that an earlier daemon kept.
func New(specs []shutdown.Pod) *Cache {
	c := &Cache{
		wake: make(chan struct{}, 1),
		live: map[string]shutdown.Pod{}, specs: map[string]shutdown.Pod{},
		owners: map[string]string{}, ended: map[string]bool{}, left: map[string]bool{}, dirty: map[string]bool{},
	}
	for _, spec := range specs {
		c.specs[spec.UID] = spec
	}
	return c
}

// SetLive takes in the runtime's changes.
func (c *Cache) SetLive(changed []shutdown.Pod, gone []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pod := range changed {
		c.reindex(c.live[pod.UID], pod)
		c.live[pod.UID] = pod
		c.touch(pod.UID)
	}
	for _, uid := range gone {
		c.reindex(c.live[uid], shutdown.Pod{})
		delete(c.live, uid)
		if c.left[uid] {
			delete(c.specs, uid)
			delete(c.left, uid)
		}
		c.touch(uid)
	}
}

func (c *Cache) reindex(old, pod shutdown.Pod) {
	now := ids(pod)
	for _, id := range ids(old) {
		if !slices.Contains(now, id) {
			delete(c.owners, id)
			delete(c.ended, id)
		}
	}
	for _, id := range now {
		c.owners[id] = pod.UID
	}
}

func ids(pod shutdown.Pod) []string {
	all := []string{pod.SandboxID}
	for _, container := range pod.Containers {
		all = append(all, container.ID)
	}
	return slices.DeleteFunc(all, func(id string) bool { return id == "" })
}

// SetSpecs takes in the API server's changes, and reports whether there were any.
// With complete set, changed is every pod of the node.
func (c *Cache) SetSpecs(changed []shutdown.Pod, gone []string, complete bool) (differs bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if complete {
		missing := maps.Clone(c.specs)
		for _, spec := range changed {
			delete(missing, spec.UID)
		}
		gone = slices.AppendSeq(slices.Clone(gone), maps.Keys(missing))
	}
	for _, spec := range changed {
		old := c.specs[spec.UID]
		delete(c.left, spec.UID)
		if spec = dated(spec, old); !reflect.DeepEqual(spec, old) {
			c.specs[spec.UID], differs = spec, true
			c.touch(spec.UID)
		}
	}
	for _, uid := range gone {
		// A force-deleted pod leaves the API before the kubelet stops it.
		spec, known := c.specs[uid]
		if _, runs := c.live[uid]; known && runs {
			spec.Deleted = true
			c.specs[uid], c.left[uid] = spec, true
		} else {
			delete(c.specs, uid)
		}
		differs = differs || known
		c.touch(uid)
	}
	return differs
}

// dated notes when each container's revision was seen to change.
func dated(spec, old shutdown.Pod) shutdown.Pod {
	spec.Containers = slices.Clone(spec.Containers)
	for i := range spec.Containers {
		container := &spec.Containers[i]
		if was, ok := old.Container(container.Name); ok && was.Revision != container.Revision {
			container.RevisedAt = time.Now().Round(0)
		} else {
			container.RevisedAt = was.RevisedAt
		}
	}
	return spec
}

// Specs returns the specs, for the next daemon to start with.
func (c *Cache) Specs() []shutdown.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.specs))
}

// MarkEnded notes an exit that a termination has seen, which the runtime reports later.
func (c *Cache) MarkEnded(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if uid, ok := c.owners[id]; ok && !c.ended[id] {
		c.ended[id] = true
		c.touch(uid)
	}
}

// Ended reports whether a termination saw this instance exit.
func (c *Cache) Ended(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended[id]
}

// Pod returns a pod that the runtime has.
func (c *Cache) Pod(uid string) (shutdown.Pod, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.merged(uid)
}

// Owner returns the pod that has this sandbox or container.
func (c *Cache) Owner(id string) (shutdown.Pod, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.merged(c.owners[id])
}

// Spec returns a pod's spec, which may be known before the runtime has the pod.
func (c *Cache) Spec(uid string) (shutdown.Pod, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	spec, ok := c.specs[uid]
	return spec, ok
}

// Listed reports whether the API server still has a pod.
func (c *Cache) Listed(uid string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.specs[uid]
	return known && !c.left[uid]
}

// Running returns the pods that have a running container, sorted by name.
func (c *Cache) Running() []shutdown.Pod {
	c.mu.Lock()
	pods := make([]shutdown.Pod, 0, len(c.live))
	for uid := range c.live {
		if pod, _ := c.merged(uid); pod.Running() {
			pods = append(pods, pod)
		}
	}
	c.mu.Unlock()
	slices.SortFunc(pods, func(a, b shutdown.Pod) int {
		if n := strings.Compare(a.Namespace, b.Namespace); n != 0 {
			return n
		}
		return strings.Compare(a.Name, b.Name)
	})
	return pods
}

func (c *Cache) merged(uid string) (shutdown.Pod, bool) {
	pod, ok := c.live[uid]
	// A mirror pod's UID is an annotation, which a tenant could copy from a static pod.
	if spec, known := c.specs[uid]; ok && known && spec.Key() == pod.Key() {
		pod = shutdown.Merge(pod, spec)
	} else {
		pod.Containers = slices.Clone(pod.Containers)
	}
	for i, container := range pod.Containers {
		if c.ended[container.ID] {
			pod.Containers[i].State = shutdown.Stopped
		}
	}
	return pod, ok
}

// Touch asks for a pod to be looked at again.
func (c *Cache) Touch(uid string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.touch(uid)
}

// TouchAll asks for every pod to be looked at again.
func (c *Cache) TouchAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for uid := range c.live {
		c.touch(uid)
	}
}

func (c *Cache) touch(uid string) {
	c.dirty[uid] = true
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Wake is ready when TakeChanged has something to return.
func (c *Cache) Wake() <-chan struct{} { return c.wake }

// TakeChanged returns the UIDs of the pods that have changed since the last call.
func (c *Cache) TakeChanged() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	uids := slices.Sorted(maps.Keys(c.dirty))
	clear(c.dirty)
	return uids
}
