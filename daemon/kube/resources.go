package kube

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/lastout/lastout/shutdown"
)

// counted are the resources that decide QoS and that a pod can request as a whole.
var counted = []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory}

// amount returns CPU in thousandths and memory in bytes.
func amount(list v1.ResourceList, name v1.ResourceName) int64 {
	quantity := list[name]
	if name == v1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// peak is the most that a pod's containers need at one time: while the apps run,
// or while an init container runs beside the native sidecars declared before it.
func peak(spec *v1.PodSpec, need func(*v1.Container) int64) int64 {
	var running, starting int64
	for _, c := range spec.InitContainers {
		if isNative(&c) {
			running += need(&c)
		} else {
			starting = max(starting, running+need(&c))
		}
	}
	for _, c := range spec.Containers {
		running += need(&c)
	}
	return max(running, starting)
}

func requested(spec *v1.PodSpec, name v1.ResourceName) int64 {
	return peak(spec, func(c *v1.Container) int64 { return amount(c.Resources.Requests, name) })
}

func requests(p *v1.Pod) shutdown.Requests {
	effective := func(name v1.ResourceName) int64 {
		total := peak(&p.Spec, func(c *v1.Container) int64 { return occupied(p, c, name) })
		if whole := p.Spec.Resources; whole != nil {
			if _, set := whole.Requests[name]; set {
				total = amount(whole.Requests, name)
			}
		}
		return total + amount(p.Spec.Overhead, name)
	}
	return shutdown.Requests{MilliCPU: effective(v1.ResourceCPU), Memory: effective(v1.ResourceMemory)}
}

// occupied is what the scheduler sets aside for a container: during a resize the
// larger of the old and the new request, unless the node has refused the new one.
func occupied(p *v1.Pod, c *v1.Container, name v1.ResourceName) int64 {
	wanted := amount(c.Resources.Requests, name)
	for _, statuses := range [][]v1.ContainerStatus{p.Status.ContainerStatuses, p.Status.InitContainerStatuses} {
		for _, s := range statuses {
			if s.Name != c.Name || s.Resources == nil {
				continue
			}
			held := max(amount(s.Resources.Requests, name), amount(s.AllocatedResources, name))
			if resizeRefused(p) {
				return held
			}
			return max(held, wanted)
		}
	}
	return wanted
}

func resizeRefused(p *v1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodResizePending && c.Reason == v1.PodReasonInfeasible
	})
}

func sharedMemory(spec *v1.PodSpec) int64 {
	if spec.Resources == nil {
		return 0
	}
	return max(0, amount(spec.Resources.Requests, v1.ResourceMemory)-requested(spec, v1.ResourceMemory))
}

func qos(spec *v1.PodSpec) v1.PodQOSClass {
	var all []v1.ResourceRequirements
	if whole := spec.Resources; whole != nil && len(whole.Requests)+len(whole.Limits) > 0 {
		all = append(all, *whole)
	} else {
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			all = append(all, c.Resources)
		}
	}
	asks, guaranteed := false, true
	for _, r := range all {
		for _, name := range counted {
			request, limit := amount(r.Requests, name), amount(r.Limits, name)
			asks = asks || request > 0 || limit > 0
			guaranteed = guaranteed && limit > 0 && request == limit
		}
	}
	switch {
	case !asks:
		return v1.PodQOSBestEffort
	case guaranteed:
		return v1.PodQOSGuaranteed
	}
	return v1.PodQOSBurstable
}
