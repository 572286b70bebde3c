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
	if len(end.Left) > 0 && !p.saidStuck {
		p.saidStuck = true
		remedy := "Run `lastout gate enable` on the node, or name them in lastout/sidecars if they exit 0 on SIGTERM"
		if gated {
			remedy = "The kubelet starts them again; declare them as native sidecars"
		}
		p.notify(SidecarsKeepRunning, fmt.Sprintf("The apps are done, but stopping these sidecars is not safe: %s. %s", strings.Join(end.Left, ", "), remedy))
	}
	if len(end.Stop.Members) == 0 {
		return
	}
	record := p.editRecord()
	for _, id := range end.Excuse {
		record.Rulings[id] = Excused
	}
	for _, m := range end.Stop.Members {
		record.JobStops[m.Name]++
	}
	p.begin(shutdown.Begin(end.Stop, shutdown.TriggerJob, shutdown.Lastout, p.now))
	p.stop.Gentle, p.stop.Revivable = !gated, nil
}

// ruleOnExits notes, before a wave stops a run-to-completion pod, what its exit
// codes will mean: finished work stays finished, and unfinished work is no success.
func (p *Pod) ruleOnExits() {
	role, ruling := shutdown.App, Interrupted
	if shutdown.AppsDone(p.pod, p.plan) {
		role, ruling = shutdown.Sidecar, Excused
	}
	for _, m := range p.plan.Members {
		if m.ID != "" && m.Role == role && m.Kind != shutdown.Ephemeral {
			p.editRecord().Rulings[m.ID] = ruling
		}
	}
}
