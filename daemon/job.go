package daemon

import (
	"slices"
	"strings"
	"time"

	"github.com/lastout/lastout/daemon/internal/ledger"
	"github.com/lastout/lastout/shutdown"
)

// finishJob stops the sidecars of a pod whose apps are done.
func (d *daemon) finishJob(pod shutdown.Pod, plan shutdown.Plan, was *seen) {
	gate := d.engaged()
	end := shutdown.FinishJob(pod, plan, gate, time.Now(), d.ledger.Entry(pod.UID).JobStops)
	if len(end.Left)+len(end.Stop.Members) > 0 && !gate && d.Gate != nil && d.now().Sub(d.started) < 3*engagedFor {
		// The kubelet has yet to find the gate again, and a better way to finish is near.
		end = shutdown.JobEnd{Retry: time.Second}
	}
	if end.Retry > 0 {
		d.wg.Go(func() {
			if sleep(d.life, end.Retry) {
				d.pods.Touch(pod.UID)
			}
		})
	}
	if len(end.Left) > 0 && !was.jobStuck {
		was.jobStuck = true
		names := strings.Join(end.Left, ", ")
		remedy := "Run `lastout gate enable` on the node, or name them in lastout/sidecars if they exit 0 on SIGTERM"
		if gate {
			remedy = "The kubelet starts them again; declare them as native sidecars"
		}
		d.Log.Warn("the apps are done, but stopping the sidecars is not safe", "pod", pod.Key(), "sidecars", names, "remedy", remedy)
		d.podEvent(pod.UID, true, "SidecarsKeepRunning", "The apps are done, but stopping these sidecars is not safe: %s. %s", names, remedy)
	}
	if len(end.Stop.Members) == 0 {
		return
	}
	// Recorded first: the kubelet must never read a code that is not yet excused.
	d.ledger.Change(pod.UID, func(e *ledger.Entry) {
		for _, id := range end.Excuse {
			e.Verdicts[id] = ledger.Excused
		}
		for _, m := range end.Stop.Members {
			e.JobStops[m.Name]++
		}
	})
	d.stops.Edit(pod.UID, func(t *shutdown.Termination, now time.Time) *shutdown.Termination {
		if t == nil {
			t = shutdown.Begin(end.Stop, shutdown.TriggerJob, shutdown.Lastout, now)
			t.Gentle = !gate
		}
		return t
	})
}

// judge notes, before a node shutdown stops a run-to-completion pod, what its exit
// codes will mean: finished work stays finished, and unfinished work is no success.
func (d *daemon) judge(pod shutdown.Pod, plan shutdown.Plan) {
	if !pod.RunsToCompletion() || pod.Static {
		return
	}
	role, verdict := shutdown.App, ledger.Interrupted
	if shutdown.AppsDone(pod, plan) {
		role, verdict = shutdown.Sidecar, ledger.Excused
	}
	judged := slices.DeleteFunc(slices.Clone(plan.Members), func(m shutdown.Member) bool {
		return m.ID == "" || m.Role != role || m.Kind == shutdown.Ephemeral
	})
	if len(judged) > 0 {
		d.ledger.Change(pod.UID, func(e *ledger.Entry) {
			for _, m := range judged {
				e.Verdicts[m.ID] = verdict
			}
		})
	}
}
