package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/lastout/lastout/oom"
	"github.com/lastout/lastout/shutdown"
)

// seen is what watchPods remembers of a pod, so as to say each thing once.
type seen struct {
	warnings []shutdown.Warning
	// running are the instances, by container name, whose end is yet to be counted.
	running  map[string]string
	observed bool
	jobStuck bool
	opaque   bool
}

// watchPods looks at each pod that changes, and sets off what the change calls for.
func (d *daemon) watchPods() {
	all := map[string]*seen{}
	d.resumeRebuilds()
	pruned := false
	for {
		select {
		case <-d.life.Done():
			return
		case <-d.pods.Wake():
		}
		for _, uid := range d.pods.TakeChanged() {
			pod, ok := d.pods.Pod(uid)
			switch was := all[uid]; {
			case ok && was == nil:
				all[uid] = &seen{running: map[string]string{}}
				fallthrough
			case ok:
				d.podChanged(pod, all[uid])
			case was != nil:
				d.noteOpaque(was, false)
				delete(all, uid)
				d.scores.Forget(uid)
				d.recipes.forget(uid)
				d.ledger.Forget(uid)
			}
		}
		if !pruned && len(all) > 0 {
			// The first list has come: what it lacks went while no daemon ran.
			pruned = true
			for _, uid := range d.ledger.UIDs() {
				if _, ok := d.pods.Pod(uid); !ok {
					d.ledger.Forget(uid)
				}
			}
		}
	}
}

func (d *daemon) podChanged(pod shutdown.Pod, was *seen) {
	s := d.current()
	plan := s.policy.Plan(pod)
	terminating := false
	d.stops.Edit(pod.UID, func(t *shutdown.Termination, now time.Time) *shutdown.Termination {
		if t == nil && pod.Deleted && pod.Running() && !was.observed && d.passedBy() && !s.standby {
			// The kubelet's calls pass us by, but the exits can still be timed.
			t = shutdown.Begin(plan, shutdown.TriggerDelete, shutdown.Observer, now)
		}
		if terminating = t != nil; terminating && t.Plan.SandboxID == pod.SandboxID {
			t.Update(now, plan)
			if pod.Deleted {
				t.Confirm(now)
			}
			was.observed = was.observed || !t.Guess
		}
		return t
	})

	var scores []oom.Score
	if s.enforcing() && s.OOM.Enabled {
		scores = oom.Scores(pod, plan, d.capacity)
	}
	d.scores.Set(pod, scores)
	d.noteOpaque(was, plan.HasSidecars() && slices.ContainsFunc(pod.Containers, func(c shutdown.Container) bool {
		return c.Opaque && c.State == shutdown.Running
	}))
	d.countOOMKills(pod, plan, was)
	d.recipes.keep(plan)
	d.warn(pod, plan, was)

	if terminating || !s.enforcing() || d.activeNode() != nil || pod.UID == d.OwnPodUID {
		return
	}
	if s.Jobs.Enabled {
		d.finishJob(pod, plan, was)
	}
	// An exit that the kubelet asked for may be the start of an eviction. If it is
	// a restart instead, the gate sees the new container coming.
	if dead, ok := shutdown.DeadEssential(pod, plan); ok && !d.pods.Ended(dead.ID) {
		d.rebuild(pod, plan, dead)
	}
}

func (d *daemon) noteOpaque(was *seen, opaque bool) {
	switch {
	case opaque && !was.opaque:
		d.opaque.Add(1)
	case !opaque && was.opaque:
		d.opaque.Add(-1)
	}
	was.opaque = opaque
}

func (d *daemon) warn(pod shutdown.Pod, plan shutdown.Plan, was *seen) {
	if !pod.HasSpec && d.API.Err() == nil && !pod.Static {
		return // the spec is on its way, and with it the means to send an event
	}
	for _, w := range plan.Warnings {
		if !slices.Contains(was.warnings, w) && pod.SandboxReady {
			d.Log.Warn("bad annotation", "pod", pod.Key(), "annotation", w.Annotation, "message", w.Message)
			d.podEvent(pod.UID, true, "BadAnnotation", "%s: %s", w.Annotation, w.Message)
		}
	}
	if pod.SandboxReady {
		was.warnings = plan.Warnings
	}
}

// countOOMKills asks why each instance ended. The kubelet may have replaced it
// before we looked, so the question goes by id.
func (d *daemon) countOOMKills(pod shutdown.Pod, plan shutdown.Plan, was *seen) {
	for _, c := range pod.Containers {
		role := shutdown.App
		if m, ok := plan.Member(c.Name); ok {
			role = m.Role
		}
		count := func() {
			d.metrics.OOMKill(role)
			d.Log.Warn("container was killed for lack of memory", "pod", pod.Key(), "container", c.Name, "role", role)
		}
		id, watched := was.running[c.Name]
		switch {
		case watched && id != c.ID:
			delete(was.running, c.Name)
			d.wg.Go(func() {
				ctx, cancel := context.WithTimeout(d.life, 5*time.Second)
				defer cancel()
				if killed, _ := d.runtime.OOMKilled(ctx, id); killed { // a removed instance cannot be counted
					count()
				}
			})
		case watched && c.ExitCode != nil:
			if delete(was.running, c.Name); c.OOMKilled {
				count()
			}
		}
		if c.State == shutdown.Running {
			was.running[c.Name] = c.ID
		}
	}
}
