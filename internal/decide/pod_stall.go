package decide

import (
	"fmt"
	"strings"
)

// tellOfStall names, once, what may keep a Job running and cannot safely be stopped.
func (p *Pod) tellOfStall() {
	if !p.rules.Jobs.On {
		return
	}
	stall := p.rules.Policy.Stall(p.pod, p.plan, p.now.Add(p.toWall))
	p.reached(p.now.Add(stall.Retry))
	once := func(reason Reason, message string) {
		if !p.saidStalls[reason] {
			p.saidStalls[reason] = true
			p.notify(reason, message)
		}
	}
	if len(stall.Running) > 0 {
		once(AppsKeepRunning, fmt.Sprintf("Ended: %s. Still running, and taken for apps, so the pod waits for them: %s. Name any that is a sidecar in lastout/sidecars, or the apps in lastout/apps",
			strings.Join(stall.Ended, ", "), strings.Join(stall.Running, ", ")))
	}
	if len(stall.DeadProxies) > 0 {
		once(ProxyExited, fmt.Sprintf("The apps run without their proxy, which has exited and which the kubelet will not start again: %s. Delete the pod; a native sidecar would be restarted",
			strings.Join(stall.DeadProxies, ", ")))
	}
}
