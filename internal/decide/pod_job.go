package decide

import (
	"fmt"
	"strings"

	"github.com/lastout/lastout/shutdown"
)

// finishJob stops the sidecars of a pod whose apps are done.
func (p *Pod) finishJob() {
	// With the gate every sidecar can be stopped, so its return is worth waiting for.
	if !p.rules.Jobs.On || p.rules.gateMayReturn() {
		return
	}
	gated := p.rules.Gated
	end := shutdown.FinishJob(p.pod, p.plan, gated, p.now.Add(p.toWall), p.record.JobStops)
	p.reached(p.now.Add(end.Retry))
	remedy := "Run `lastout gate enable` on the node, or name them in lastout/sidecars if they exit 0 on SIGTERM"
	switch {
	case gated:
		remedy = "The kubelet starts them again; declare them as native sidecars"
	case p.opaque() && p.rules.SerialStops:
		// A signal with no kill would be a call that never ends, and no deletion could shorten it.
		for _, m := range end.Stop.Members {
			end.Left = append(end.Left, m.Name)
		}
		end.Stop, remedy = shutdown.Plan{}, "Run `lastout gate enable` on the node"
	}
	if len(end.Awaited) > 0 {
		end.Left, remedy = end.Awaited, "Their own scripts wait for the apps, and have not noticed"
	}
	if len(end.Left) > 0 && !p.saidStuck {
		p.saidStuck = true
		p.notify(SidecarsKeepRunning, fmt.Sprintf("The apps are done, but stopping these sidecars is not safe: %s. %s", strings.Join(end.Left, ", "), remedy))
	}
	if len(end.Stop.Members) == 0 {
		return
	}
	record := p.editRecord()
	for _, m := range end.Stop.Members {
		record.JobStops[m.Name]++
	}
	p.begin(shutdown.Begin(end.Stop, shutdown.TriggerJob, shutdown.Lastout, p.now))
	p.stop.Gentle, p.stop.Revivable = !gated, nil
}

// excuse keeps the exit that lastout is about to cause from failing a finished Job.
func (p *Pod) excuse(id string) {
	if t := p.stop; t.Trigger == shutdown.TriggerJob && !t.Gentle && p.record.Rulings[id] == "" {
		p.editRecord().Rulings[id] = Excused
	}
}

// retractExcuse is for a sidecar that turns out to have exited before its signal.
// Unless its hook did that, the exit code is its own.
func (p *Pod) retractExcuse(id string) {
	if m, _ := p.member(id); m.PreStop == nil && p.record.Rulings[id] == Excused {
		delete(p.editRecord().Rulings, id)
	}
}

// rerunsAfterBoot reports whether interrupted work is to run again in this very
// pod. Failing it would end the work, as it has no controller to replace it.
func (p *Pod) rerunsAfterBoot() bool {
	return p.pod.RestartPolicy == shutdown.RestartOnFailure && p.pod.Owner.Kind == ""
}

// ruleOnExits notes, before a wave stops a run-to-completion pod, what its exit
// codes will mean: finished work stays finished, and unfinished work is no success.
func (p *Pod) ruleOnExits() {
	done := shutdown.AppsDone(p.pod, p.plan)
	for _, m := range p.plan.Members {
		switch {
		case m.ID == "" || m.Kind == shutdown.Ephemeral:
		case done && m.Role == shutdown.Sidecar:
			p.editRecord().Rulings[m.ID] = Excused
		// The kubelet does not start a container again that exited 0, though the app needs it.
		case !done && (m.Role == shutdown.App || p.rerunsAfterBoot() && m.Kind != shutdown.Native):
			p.editRecord().Rulings[m.ID] = Interrupted
		}
	}
}
