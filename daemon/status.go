package daemon

import (
	"cmp"
	"context"
	"time"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/daemon/health"
	"github.com/lastout/lastout/shutdown"
)

// Status answers a person, and so first looks again at what may have just changed.
func (d *daemon) Status() control.Status {
	ctx, cancel := context.WithTimeout(d.life, 2*lookWait)
	defer cancel()
	d.Logind.Refresh(ctx)
	file, _, _ := d.Host.DelaySource()
	if gate := d.Host.GateState(ctx); ctx.Err() == nil {
		d.mu.Lock()
		d.host.Gate, d.host.DelayFile = gate, file
		d.mu.Unlock()
	}
	return d.status()
}

func (d *daemon) status() control.Status {
	f := d.facts()
	s := control.Status{
		Version: d.Version, Node: cmp.Or(f.Config.NodeName, f.Kubelet.NodeName), Mode: d.current().mode(), InPod: f.InPod,
		NodeShutdown: health.NodeShutdown(f), PodDeletion: health.PodDeletion(f),
		OOMScores: health.OOMScores(f), Jobs: health.Jobs(f),
		Lock:         control.Lock{Held: f.Lock.Held, GrantedSeconds: f.Lock.Delay.Seconds(), NeededSeconds: f.Config.Node.Grace.Seconds()},
		ShuttingDown: d.activeNode() != nil,
		Problems:     health.Problems(f),
	}
	s.Runtime, _ = d.runtime.Info() // its error is among the problems
	switch {
	case f.Gate.Bypassed:
		s.Gate.State = control.GateBypassed
	case f.GateEngaged:
		s.Gate.State = control.GateEngaged
	case f.Gate.Enabled:
		s.Gate.State = control.GateIdle
	default:
		s.Gate.State = control.GateOff
	}
	if last := d.gate.LastKubeletCall(); !last.IsZero() {
		s.Gate.LastCallUnix = float64(last.UnixMicro()) / 1e6
	}
	s.Pods = d.countPods(s, f.Budget())
	s.Pods.Terminating, s.Gate.HeldCalls = d.stops.Count()
	return s
}

func (d *daemon) countPods(s control.Status, budget time.Duration) control.Pods {
	set, pods := d.current(), d.stoppable()
	count := control.Pods{Total: len(pods)}
	for _, pod := range pods {
		plan := set.policy.Plan(pod)
		// The kubelet itself orders native sidecars when it deletes a pod.
		onDelete := s.PodDeletion.Enforced || !plan.NeedsOrder()
		switch {
		case plan.Ignored != "":
			count.Ignored++
		case !plan.HasSidecars():
			count.NoSidecars++
		case onDelete && s.NodeShutdown.Enforced:
			count.Protected++
		case s.NodeShutdown.Enforced:
			count.ShutdownOnly++
		case onDelete:
			count.DeletionOnly++
		default:
			count.Unprotected++
		}
		if s.PodDeletion.Enforced && set.Revive.Enabled && plan.Ignored == "" {
			_, lost := d.recipes.check(plan)
			count.Unrevivable += lost
		}
	}
	for _, step := range set.policy.Steps(pods, budget, budget) {
		for _, pod := range step.Pods {
			if pod.StopGrace() > step.Grace {
				count.CutShort++
			}
		}
	}
	return count
}

// stoppable returns the running pods but the daemon's own.
func (d *daemon) stoppable() []shutdown.Pod {
	pods := d.pods.Running()
	for i, pod := range pods {
		if pod.UID == d.OwnPodUID {
			return append(pods[:i], pods[i+1:]...)
		}
	}
	return pods
}

// Pods returns what plans are made from.
func (d *daemon) Pods() (pods []shutdown.Pod, policy shutdown.Policy, budget time.Duration, capacity int64) {
	return d.stoppable(), d.current().policy, d.facts().Budget(), d.capacity
}

// Terminations returns the recent terminations, and then the running ones.
func (d *daemon) Terminations() []*shutdown.Termination {
	all := d.history.list()
	for _, t := range d.stops.Running() {
		all = append(all, d.forReport(t))
	}
	return all
}

func (d *daemon) forReport(t *shutdown.Termination) *shutdown.Termination {
	t = t.Shifted(d.toWall())
	t.Redact()
	return t
}
