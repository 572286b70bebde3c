package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/lastout/lastout/shutdown"
)

const (
	fenceWait = 3 * time.Second
	// killSlack lets a step's last SIGKILL land. The margin pays for it.
	killSlack = time.Second
	// reportTime is the end of the margin, which only the report may use.
	reportTime = time.Second
	// maxPasses bounds how often one pod is stopped, should something keep starting it.
	maxPasses = 2
	lockPoll  = 250 * time.Millisecond
)

// run stops the node's pods and releases the lock.
func (n *nodeShutdown) run() {
	d := n.d
	d.wg.Go(n.extendStop)
	switch n.method {
	case shutdown.MethodObserve:
		n.observe()
	case shutdown.MethodAssist:
		n.awaitKubelet()
		if d.refresh(n.ctx); len(d.stoppable()) > 0 {
			n.fence()
			n.steps()
		}
	case shutdown.MethodEvict:
		n.closeNode()
		n.steps()
	case shutdown.MethodFence:
		n.fence()
		n.steps()
	}
	if d.life.Err() != nil {
		return // the next daemon resumes
	}
	n.awaitAPI()
	n.edit(func(r *shutdown.NodeReport) {
		if r.Outcome, r.End = shutdown.NodeComplete, d.now(); n.ctx.Err() != nil {
			r.Outcome = shutdown.NodeCutShort
		}
	})
	ctx, cancel := context.WithTimeout(d.life, min(5*time.Second, max(n.left()-reportTime/4, reportTime/4)))
	defer cancel()
	d.ledger.Flush(ctx)
	d.nodeSaver.Flush(ctx)
	n.released.Store(true)
	d.holdLock()
	d.Log.Warn("node shutdown: letting the machine go", "summary", n.summary())
}

// extendStop keeps systemd from killing the daemon, if it stops it in mid-sequence.
func (n *nodeShutdown) extendStop() {
	select {
	case <-n.d.stopping:
		n.d.Notifier.ExtendStop(max(0, n.left()) + 15*time.Second)
	case <-n.ctx.Done():
	}
}

// fence stops the kubelet, which would start each stopped container again, and
// takes over the terminations that it had begun.
func (n *nodeShutdown) fence() {
	d := n.d
	if n.ctx.Err() != nil || !n.announced() {
		return
	}
	n.mu.Lock()
	n.fenced = true
	n.mu.Unlock()
	d.saveRun(n.record())
	ctx, cancel := context.WithTimeout(n.ctx, fenceWait)
	defer cancel()
	expiry := max(n.left(), d.Logind.State().Delay) + 2*lingerLimit
	if err := d.Host.Fence(ctx, n.unit, expiry); err != nil {
		d.Log.Error("the kubelet has not stopped, and may start containers again", "unit", n.unit, "error", err)
	}
	// Only now, or the kubelet's next update would undo it.
	n.call("mark the node not ready", d.API.NodeNotReady)
	d.stops.EditAll(func(t *shutdown.Termination, now time.Time) {
		if !t.Guess && d.current().acts() {
			n.join(t, now, n.end.Add(-shutdown.NodeMargin-shutdown.Floor))
		}
	})
}

// join brings a running termination under the shutdown.
func (n *nodeShutdown) join(t *shutdown.Termination, now, limit time.Time) {
	switch {
	case t.Driver == shutdown.Observer:
		t.TakeOver(now, shutdown.KubeletUnseen)
	case n.method != shutdown.MethodEvict || t.Guess:
		t.TakeOver(now, shutdown.KubeletGone)
	}
	t.Join(now, shutdown.TriggerNode)
	t.Cap(limit)
}

// awaitPods keeps a daemon that has just started, and has had no answer from the
// runtime yet, from taking the node for empty. A runtime that stays away must not
// hold the machine for long.
func (n *nodeShutdown) awaitPods() {
	d := n.d
	for d.now().Sub(d.started) < recovering && n.left() > shutdown.NodeMargin+shutdown.Floor && len(d.stoppable()) == 0 {
		ctx, cancel := context.WithTimeout(n.ctx, lookWait)
		err := d.runtime.Refresh(ctx)
		cancel()
		if err == nil || !sleep(n.ctx, lockPoll) {
			return
		}
	}
}

// steps runs the waves. The schedule is made afresh from the pods that remain, so
// unused time rolls forward and a restarted daemon needs no position in it.
func (n *nodeShutdown) steps() {
	d := n.d
	n.mu.Lock()
	budget := n.report.Budget
	n.mu.Unlock()
	passes, tried, summarized := map[string]int{}, map[string]bool{}, false
	summarize := func() {
		if !summarized {
			summarized = true
			n.tellCluster()
		}
	}
	n.awaitPods()
	for count := 0; n.ctx.Err() == nil; count++ {
		var between tasks
		between.start(d, func() { d.refresh(n.ctx) })
		pending := func() []shutdown.Pod {
			return slices.DeleteFunc(d.stoppable(), func(pod shutdown.Pod) bool {
				return passes[pod.UID] >= maxPasses || !slices.ContainsFunc(pod.Containers, func(c shutdown.Container) bool {
					return c.State == shutdown.Running && !tried[c.ID]
				})
			})
		}
		if count > 0 && len(pending()) > 0 {
			// What the last wave wrote must not depend on the drivers of the next.
			between.start(d, func() {
				ctx, cancel := context.WithTimeout(n.ctx, lookWait)
				defer cancel()
				d.Host.Sync(ctx)
			})
		}
		between.wait(n.ctx, min(lookWait, n.left()-shutdown.NodeMargin))
		steps := d.current().policy.Steps(pending(), budget, n.left())
		if len(steps) == 0 || count > 0 && n.left() < shutdown.Floor+reportTime {
			break
		}
		if n.ctx.Err() != nil || !n.announced() {
			return
		}
		step := steps[0]
		if count > 0 && !step.First {
			summarize()
		}
		n.step(step, tried)
		for _, pod := range step.Pods {
			passes[pod.UID]++
		}
	}
	if n.ctx.Err() == nil {
		summarize()
	}
}

// step stops one step's pods, each in its own order, and notes in tried the
// instances that it has dealt with.
func (n *nodeShutdown) step(step shutdown.Step, tried map[string]bool) {
	d := n.d
	start := d.now()
	record := shutdown.StepReport{Name: step.Name, Start: start, Grace: step.Grace}
	for _, pod := range step.Pods {
		record.Pods = append(record.Pods, pod.UID)
	}
	n.edit(func(r *shutdown.NodeReport) {
		// A restarted daemon carries on with the step that was open.
		if last := len(r.Steps) - 1; last < 0 || !r.Steps[last].End.IsZero() || r.Steps[last].Name != step.Name {
			r.Steps = append(r.Steps, record)
		}
	})
	d.Log.Info("node shutdown: stopping a wave", "wave", step.Name, "pods", len(step.Pods), "grace", step.Grace.Round(time.Millisecond))

	room := min(step.Room+killSlack, n.left()-reportTime)
	ctx, cancel := context.WithTimeout(n.ctx, room)
	defer cancel()
	var running tasks
	covered := make(chan []string, len(step.Pods))
	for _, pod := range step.Pods {
		running.start(d, func() {
			evicted := n.method == shutdown.MethodEvict && step.First && shutdown.Evictable(pod)
			var unmounted func()
			if evicted {
				unmounted = n.evict(ctx, pod, step)
			}
			// The step's room may exceed its grace, which then makes up for the eviction's delay.
			limit := start.Add(step.Room - shutdown.Floor)
			if byGrace := d.now().Add(step.Grace); byGrace.Before(limit) {
				limit = byGrace
			}
			done, ids := n.stopPod(pod, limit)
			covered <- ids
			select {
			case <-done:
			case <-ctx.Done():
			}
			if unmounted != nil {
				unmounted()
			}
		})
	}
	running.wait(ctx, room)
	for range len(covered) {
		for _, id := range <-covered {
			tried[id] = true
		}
	}
	if d.life.Err() == nil {
		n.edit(func(r *shutdown.NodeReport) { r.Steps[len(r.Steps)-1].End = d.now() })
	}
}

// stopPod begins or joins a pod's termination. It returns that termination's end,
// and the instances that it covers.
func (n *nodeShutdown) stopPod(pod shutdown.Pod, limit time.Time) (done <-chan struct{}, ids []string) {
	d := n.d
	if current, ok := d.pods.Pod(pod.UID); ok {
		pod = current
	}
	plan := d.current().policy.Plan(pod)
	if pod.HasSpec {
		n.call("mark a pod not ready", func(ctx context.Context) error { return d.API.PodNotReady(ctx, pod) })
	}
	d.judge(pod, plan)
	done = d.stops.Edit(pod.UID, func(t *shutdown.Termination, now time.Time) *shutdown.Termination {
		if !d.current().acts() || t == nil && !pod.Running() {
			return nil
		} else if t == nil {
			t = d.begin(plan, shutdown.TriggerNode, now)
		}
		n.join(t, now, limit)
		for _, live := range t.Live() {
			ids = append(ids, live.ID)
		}
		return t
	})
	return done, ids
}

// awaitKubelet returns when the kubelet's own graceful shutdown has ended. Its
// time is not ours to cut, so the limit is logind's.
func (n *nodeShutdown) awaitKubelet() {
	d := n.d
	n.mu.Lock()
	limit := n.report.Start.Add(d.Logind.State().Delay - shutdown.NodeMargin - shutdown.Floor)
	n.mu.Unlock()
	for d.Logind.State().KubeletLock && d.now().Before(limit) && !isClosed(d.stopping) && n.announced() && sleep(n.ctx, lockPoll) {
		d.refreshLock(n.ctx, lookWait)
	}
}

// observe records what lastout would have done, and what it can see the kubelet do.
func (n *nodeShutdown) observe() {
	d := n.d
	policy, pods, now := d.current().policy, d.stoppable(), d.now()
	n.edit(func(r *shutdown.NodeReport) {
		r.Steps = nil
		for _, step := range policy.Steps(pods, r.Budget, r.Budget) {
			record := shutdown.StepReport{Name: step.Name, Start: now, End: now, Grace: step.Grace}
			for _, pod := range step.Pods {
				record.Pods = append(record.Pods, pod.UID)
			}
			r.Steps = append(r.Steps, record)
		}
	})
	if !d.Logind.State().KubeletLock {
		return // systemd stops the containers, after it has stopped us
	}
	for _, pod := range pods {
		d.stops.Edit(pod.UID, func(t *shutdown.Termination, now time.Time) *shutdown.Termination {
			if t == nil && d.passedBy() {
				// When this pod's group begins cannot be seen, so neither can its deadline.
				t = shutdown.Begin(policy.Plan(pod), shutdown.TriggerNode, shutdown.Observer, now)
				t.Deadline = now.Add(max(t.Plan.Grace, d.Logind.State().Delay))
			}
			return t
		})
	}
	n.awaitKubelet()
}
