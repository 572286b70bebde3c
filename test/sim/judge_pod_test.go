package sim

import (
	"slices"
	"time"

	fake "github.com/lastout/lastout/internal/fakeruntime"
	"github.com/lastout/lastout/shutdown"
)

const (
	never = 1000 * time.Hour
	floor = 2 * s
	// tick allows for the kubelet's reaction and for polling.
	tick = 300 * ms
	// recovery is the most that a fault costs beyond its length: a reconnect, and
	// the kubelet's pause before it tries again.
	recovery = 14 * s
)

// life is what one container saw. The times are of the first of each event.
type life struct {
	hook, hookDone, term, kill, exit time.Duration
	hooks, terms, starts             int
}

// podCase is a pod's record beside what was promised to it.
type podCase struct {
	*run
	p     *pod
	lives map[string]*life // by container name
	// sandboxStop is when the pod lost its network.
	sandboxStop time.Duration
	// start is the earliest that the pod may begin to stop, and deadline is the
	// earliest that its time may be up. By due it has to be up.
	start, deadline, due time.Duration
	// byKubelet is set if the kubelet stops the whole pod, and byNode if a wave does.
	byKubelet, byNode bool
}

func (r *run) caseOf(p *pod) *podCase {
	c := &podCase{run: r, p: p, lives: map[string]*life{}, sandboxStop: never, start: never, deadline: never, due: never}
	for _, member := range slices.Concat(p.tiers...) {
		c.lives[member.Name] = &life{hook: never, hookDone: never, term: never, kill: never, exit: never}
	}
	for _, e := range r.events {
		if e.Pod == p.name {
			c.note(e.Kind, c.lives[e.Container], e.At.Sub(r.zero))
		}
	}
	promise := func(start, grace, delay time.Duration) {
		c.start, c.deadline, c.due = min(c.start, start), min(c.deadline, start+grace), min(c.due, start+grace+delay)
	}
	switch {
	case p.trigger == deletion || p.trigger == eviction:
		c.byKubelet = true
		promise(p.at, p.grace, s) // the kubelet rounds what a hook took down to whole seconds
		if r.drivesNode() && (r.powerAt < p.at+tick || !r.gate || c.unannounced()) {
			c.due = never // the fence came before lastout was sure of this stop, so it waits for its wave
		}
	case p.trigger == jobDone || p.trigger == essential && r.gate:
		promise(p.at, p.grace, r.reportDelay+s)
		if r.power != staysOn || !r.gate {
			c.due = never // it waits for its wave; and without the gate a Job's sidecars are never killed
		}
	}
	if r.power == kubeletLock {
		c.byKubelet = true
		promise(r.powerAt, p.grace, s)
	}
	if !r.drivesNode() {
		return c
	}
	// A wave's share is taken from the report. That the waves fit is checked apart.
	due := c.due
	for _, step := range r.report.Steps {
		if slices.Contains(step.PodUIDs, p.uid()) {
			c.byNode = true
			grace, delay := min(p.grace, time.Duration(step.GraceSeconds*float64(s))), time.Duration(0)
			if r.power == evicting && r.gate {
				// An eviction's grace is in whole seconds, and the kubelet may be slow to begin.
				c.byKubelet, grace, delay = c.byKubelet || p.wave == 0, grace.Truncate(s), 7*s
			}
			promise(step.Start.Sub(r.zero), grace, delay)
		}
	}
	if r.crashes() && (!c.byNode || r.budget < 100*s) || r.amnesia() || r.power == bypassed && r.has(fullStateDir, fullRunDir) {
		// The report may lack the step, or show one that a later daemon planned again with less time.
		c.byNode = true
		promise(r.powerAt, min(p.grace, (r.budget-15*s)/3), 0)
		c.due = due
	}
	promise(max(r.powerAt, min(c.start, r.powerAt+r.budget-5*s)), never, 0)
	c.deadline = min(c.deadline, r.powerAt+r.budget-5*s)
	return c
}

func (c *podCase) note(kind fake.Kind, l *life, at time.Duration) {
	switch kind {
	case fake.SandboxStop:
		c.sandboxStop = min(c.sandboxStop, at)
	case fake.Start:
		l.starts++
	case fake.Hook:
		l.hook, l.hooks = min(l.hook, at), l.hooks+1
	case fake.HookDone:
		l.hookDone = min(l.hookDone, at)
	case fake.Term:
		l.term, l.terms = min(l.term, at), l.terms+1
	case fake.Kill:
		l.kill = min(l.kill, at)
	case fake.Exit:
		l.exit = min(l.exit, at)
	}
}

func (c *podCase) tierEnd(tier int) (end time.Duration) {
	for _, member := range c.p.tiers[tier] {
		end = max(end, c.lives[member.Name].exit)
	}
	return end
}

func (c *podCase) end() (end time.Duration) {
	for tier := range c.p.tiers {
		end = max(end, c.tierEnd(tier))
	}
	return end
}

func (c *podCase) firstSign() time.Duration {
	first := never
	for _, l := range c.lives {
		first = min(first, l.hook, l.term, l.kill)
	}
	return first
}

// unannounced reports whether the API server may not tell that the pod is stopping.
func (c *podCase) unannounced() bool {
	return c.p.trigger == eviction || c.power == kubeletLock || c.has(apiDown, apiHung, apiLate)
}

// guessed reports whether a sidecar's call can be the only sign of the pod's stop,
// the apps being in hooks that do not cross the gate. It is then held for a bounded time.
func (c *podCase) guessed() bool {
	return c.byKubelet && c.unannounced() && !slices.ContainsFunc(c.p.tiers[0], func(app container) bool {
		return !app.hook(shutdown.HookSleep) && !app.hook(shutdown.HookHTTP)
	})
}

// evidenceLost reports whether a crash can cut the only app's call off before a
// second call arrives. A sidecar's later call then looks like a liveness kill.
func (c *podCase) evidenceLost() bool {
	return c.has(crashInStep) && c.byKubelet && c.unannounced() && len(c.p.tiers[0]) == 1
}

// stock reports whether the kubelet's calls go straight to the runtime.
func (c *podCase) stock() bool { return c.byKubelet && !c.gate }

// ordered reports whether lastout answers for the order of this pod.
func (c *podCase) ordered() bool { return !c.stock() && !c.probed(c.p.victim) }

// probed reports whether a liveness kill stops this container, on terms of its own.
func (c *podCase) probed(member container) bool {
	return c.p.trigger == liveness && member.Name == c.p.victim.Name
}

// kept is the part of the reserve that belongs to the tiers after this one.
func (c *podCase) kept(tier int) time.Duration {
	p, sidecars := c.p, time.Duration(len(c.p.tiers)-1)
	reserve := min(p.reserve, p.grace-floor)
	if sidecars == 0 {
		return 0
	} else if p.reserve == 0 && !p.tiers[1][0].native {
		reserve = min(max(p.grace/5, 2*s), 10*s, p.grace/2)
	}
	// Tiers that had gone before lastout took the pod over get no share.
	sharing := sidecars
	for earlier := 1; earlier < tier; earlier++ {
		if c.tierEnd(earlier) < c.tierEnd(0) {
			sharing--
		}
	}
	return reserve * (sidecars - time.Duration(tier)) / sharing
}

func (c *podCase) errorf(rule string, member container, format string, args ...any) {
	c.t.Helper()
	c.t.Errorf(rule+": "+c.p.name+"/"+member.Name+" "+format, args...)
}

func (c *podCase) judge() {
	for tier, members := range c.p.tiers {
		for _, member := range members {
			l := c.lives[member.Name]
			// A restarted runtime forgets that it has sent the signal.
			if l.starts != 1 || l.terms > 1 && !c.has(runtimeRestart) {
				c.errorf("once", member, "was started %d times and signalled %d times", l.starts, l.terms)
			}
			switch first := min(l.hook, l.term, l.kill); {
			case c.probed(member):
				c.judgeRestart(member, l)
			case first < c.start:
				c.errorf("bystander", member, "was touched at %v, when nothing was stopping its pod", first)
			case c.stock() && c.cutsCalls():
				// When a call of its own fails, a stock kubelet kills the pod at once.
			default:
				c.judgeKill(tier, member, l)
				c.judgeHook(tier, member, l)
				c.judgeOrder(tier, member, l)
				c.judgeEnd(tier, member, l)
			}
		}
	}
}

// judgeRestart checks that a liveness kill loses no more than about a second.
func (c *podCase) judgeRestart(member container, l *life) {
	if c.cutsCalls() || c.power != staysOn {
		return
	}
	hook := member.HookTakes
	if member.PreStop != nil && !member.hook(shutdown.HookExec) {
		hook = max(member.PreStop.Sleep, 3*s)
	}
	limit := c.p.at + min(hook, c.p.grace) + s
	if member.deferred {
		limit += s // both its calls are held
	}
	if l.term > limit || l.kill < c.p.at+c.p.grace-s {
		c.errorf("liveness", member, "was signalled at %v (limit %v) and killed at %v", l.term, limit, l.kill)
	}
}

func (c *podCase) judgeKill(tier int, member container, l *life) {
	if planned := c.deadline - c.kept(tier); l.kill < planned-tick {
		c.errorf("early kill", member, "was killed at %v, before %v", l.kill, planned)
	}
	// Nobody can tell when a hung runtime delivers the signal.
	if l.kill != never && l.kill < l.term+floor-tick && !c.has(runtimeHang) {
		c.errorf("floor", member, "was signalled at %v and killed at %v", l.term, l.kill)
	}
	if c.sandboxStop < min(l.exit, c.deadline) {
		c.errorf("network", member, "lost its network at %v and ran until %v", c.sandboxStop, l.exit)
	}
}

func (c *podCase) judgeHook(tier int, member container, l *life) {
	// Stopping the kubelet cuts its hooks off as a fault does, and they run again.
	interrupted := c.cutsCalls() || c.byKubelet && c.power != staysOn
	if l.hooks > 1 && !interrupted {
		c.errorf("once", member, "had its hook run %d times", l.hooks)
	}
	cuts := c.count(crash, crashInStep, runtimeRestart, kubeletRestart)
	if c.byKubelet && c.power != staysOn {
		cuts++
	}
	limit := c.deadline
	if kept := c.kept(tier); kept > 0 && (tier > 0 || c.p.reserve > 0) {
		limit -= kept + floor
	}
	switch {
	case l.term >= limit-tick || c.stock():
	case member.hook(shutdown.HookSleep) && l.term < c.start+member.PreStop.Sleep-tick,
		// A hook that the runtime fails counts as run, as does one cut off three times.
		member.hook(shutdown.HookExec) && l.hookDone > l.term && !c.has(runtimeErrors) && cuts < 3:
		c.errorf("hook", member, "was signalled at %v, before its hook ended and before %v", l.term, limit)
	}
}

func (c *podCase) judgeOrder(tier int, member container, l *life) {
	// A daemon that has lost its record takes the kubelet's remaining calls for restarts.
	if tier == 0 || c.stock() || c.byKubelet && c.amnesia() || c.evidenceLost() {
		return
	}
	var turn time.Duration
	for _, earlier := range slices.Concat(c.p.tiers[:tier]...) {
		if !c.probed(earlier) || c.power == staysOn {
			turn = max(turn, c.lives[earlier.Name].exit)
		}
	}
	timeUp := c.deadline - tick
	if c.guessed() {
		timeUp -= c.kept(0)
	}
	if l.term < min(turn, timeUp) {
		c.errorf("order", member, "was signalled at %v; those before it ran until %v, with time until %v", l.term, turn, c.deadline)
	}
	if member.deferred && l.hook < min(turn, timeUp) {
		c.errorf("order", member, "had its deferred hook run at %v, before its turn at %v", l.hook, turn)
	}
	// Native sidecars may be left to the kubelet, which learns of exits late.
	if c.lives[c.p.tiers[0][0].Name].term != never && l.term > turn+s && l.term != never && member.PreStop == nil && !member.native && !c.cutsCalls() && c.p.trigger != liveness {
		c.errorf("gap", member, "was signalled at %v, though its turn came at %v", l.term, turn)
	}
}

func (c *podCase) judgeEnd(tier int, member container, l *life) {
	due := c.due + tick
	if c.cutsCalls() {
		for _, f := range c.faults {
			due += f.lasts + recovery
		}
		if c.amnesia() || c.has(kubeletRestart) || c.byKubelet && c.outages() {
			due += c.p.grace // a kubelet that tries again gives the whole grace afresh
		}
	}
	switch {
	case c.p.trigger == essential && c.cutsCalls() && c.firstSign() == never:
		// The gate was not in use at the time. It catches the kubelet's restart instead.
	case l.exit > due+floor && c.released > due+floor:
		c.errorf("late", member, "ran until %v, past %v", l.exit, due+floor)
	case l.exit == never && c.released != never && c.drivesNode() && (!c.outages() || c.budget == 100*s):
		c.errorf("left", member, "still ran when the machine was let go at %v", c.released)
	}
	// The reserve, where no hook shrinks it and there is evidence that the pod is stopping.
	hooked := slices.ContainsFunc(c.p.tiers[0], func(app container) bool { return app.PreStop != nil })
	if tier == 0 && !hooked && !c.stock() && len(c.faults) == 0 && c.power == staysOn && c.p.trigger != eviction && c.due != never {
		if limit := max(due-c.kept(0), l.term+floor); l.exit > limit && l.term != never {
			c.errorf("reserve", member, "ran until %v, past the apps' deadline of %v", l.exit, limit)
		}
	}
}
