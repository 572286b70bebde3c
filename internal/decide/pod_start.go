package decide

import (
	"slices"
	"time"

	"github.com/lastout/lastout/shutdown"
)

// A crash of the daemon fails the kubelet's exec of a postStart hook, and the runtime
// kills the hook. The kubelet then runs the container's preStop hook and stops it, but
// does not check that it has stopped. So the next daemon runs postStart again and holds
// those two calls. If the hook passes, it answers them itself and the container runs on.

const (
	// postStartWindow is how soon after a container's start its postStart hook begins.
	postStartWindow = 3 * time.Second
	// startTakes is the most that a busy runtime needs to start a container.
	startTakes = 30 * time.Second
	// reactsWithin is how soon the kubelet, which may first have to connect again, makes
	// its next call for a failed start. A later call has another reason.
	reactsWithin = 5 * time.Second
	// maxStartRuns bounds how often a runtime that goes away makes one daemon repeat the hook.
	maxStartRuns = 3
)

// PostStart is a postStart hook that has begun and not ended. As an effect it runs the hook again.
type PostStart struct {
	ID      string   `json:"id"`
	Command []string `json:"command"`
}

// PostStartEnded is the result of [PostStart].
type PostStartEnded struct {
	ID string
	Result
}

func (PostStart) effect()     {}
func (PostStartEnded) input() {}

// cutStart is a start whose postStart hook the last daemon's end cut off.
type cutStart struct {
	PostStart
	runs            int
	running, passed bool
	held            []Call
	// since is when the kubelet was last free to make its next call, and stopAsked is set once its last has come.
	since     time.Time
	stopAsked bool
}

// isPostStart tells a postStart hook from other execs: it is the first one, right
// after the container's start. Its command may be that of the preStop hook.
func (p *Pod) isPostStart(m shutdown.Member, in Call) bool {
	c, _ := p.container(in.Target)
	within := func(d time.Duration, at time.Time) bool { return p.now.Add(p.toWall).Sub(at).Abs() < d }
	var justStarted bool
	switch {
	case isPreStop(m, in) && !c.StartedAt.IsZero():
		justStarted = within(postStartWindow, c.StartedAt)
	case in.Target == p.newest:
		justStarted = p.now.Sub(p.newestAt) < startTakes // setting the time of day does not move this
	default:
		justStarted = within(startTakes, c.CreatedAt)
	}
	first := !p.instance(in.Target).pastStart
	p.instance(in.Target).pastStart = true
	return first && justStarted && (c.Checked || !p.pod.HasSpec)
}

func isPreStop(m shutdown.Member, in Call) bool {
	return m.PreStop != nil && m.PreStop.Kind == shutdown.HookExec && slices.Equal(m.PreStop.Command, in.Command)
}

// postStartBegan records the hook for as long as its call lasts. The kubelet starts a
// pod's containers one at a time, so any earlier start is over.
func (p *Pod) postStartBegan(m shutdown.Member, in Call) {
	if p.announced() && isPreStop(m, in) {
		return // it may be the preStop hook after all
	}
	p.dropCutStart()
	p.postStartCall = in.ID
	p.editRecord().PostStart = &PostStart{in.Target, in.Command}
}

// resumeStart picks up a hook that the last daemon had in flight.
func (p *Pod) resumeStart() {
	if hook := p.record.PostStart; hook != nil {
		p.cutStart = &cutStart{PostStart: *hook, since: p.now}
		p.instance(hook.ID).pastStart = true
	}
}

// holdForStart takes a call with which the kubelet gives up on a cut start.
func (p *Pod) holdForStart(in Call) bool {
	s := p.cutStart
	if s == nil || s.ID != in.Target {
		return false
	}
	// If the grace ran out while no daemon was there, both calls have queued, and the stop may come first.
	hook := in.Kind == CallExec && (p.reactionDue() || len(s.held) > 0)
	stop := in.Kind == CallStop && in.Timeout > 0 && p.reactionDue()
	if !hook && !stop {
		return false
	}
	s.held, s.stopAsked = append(s.held, in), s.stopAsked || stop
	p.do(Hold{in.ID, never}) // a postStart hook has no time limit
	return true
}

// reactionDue reports whether the kubelet has yet to ask for the stop of a cut start.
// A sleep hook, which does not cross the gate, delays that.
func (p *Pod) reactionDue() bool {
	s, wait := p.cutStart, reactsWithin
	if c, _ := p.container(s.ID); c.PreStop != nil {
		wait += min(c.PreStop.Sleep, p.plan.Grace)
	}
	return !s.stopAsked && (len(s.held) > 0 || !p.reached(s.since.Add(wait)))
}

func (p *Pod) startCallEnded(id CallID) {
	if id == p.postStartCall && p.cutStart == nil && p.record.PostStart != nil {
		p.editRecord().PostStart = nil
	}
	if s := p.cutStart; s != nil {
		s.held = slices.DeleteFunc(s.held, func(c Call) bool { return c.ID == id })
	}
}

// followCutStart runs the hook again, and answers the held calls once it has passed.
func (p *Pod) followCutStart() {
	s := p.cutStart
	if s == nil || p.pod.UID == "" {
		return
	}
	c, _ := p.container(s.ID)
	switch {
	// An httpGet hook does not cross the gate, so it has already told the container to wind down.
	case !p.rules.Active || c.State != shutdown.Running || c.PreStop != nil && c.PreStop.Kind == shutdown.HookHTTP:
		p.dropCutStart()
	case s.running:
	case !s.passed:
		s.running, s.runs = true, s.runs+1
		p.do(s.PostStart)
	default:
		for _, call := range s.held {
			p.do(Reply{Call: call.ID})
			s.since = p.now
		}
		s.held = nil
		if !p.reactionDue() {
			p.dropCutStart()
		}
	}
}

func (p *Pod) postStartEnded(in PostStartEnded) {
	s := p.cutStart
	if s == nil || s.ID != in.ID {
		return
	}
	s.running, s.passed = false, in.Err == nil
	c, _ := p.container(s.ID)
	cut := "A restart of lastout cut off the postStart hook of container " + c.Name + ", so lastout ran it again"
	switch {
	case s.passed:
		p.notify(PostStartRepeated, cut+". It passed, and the container keeps running")
	case !in.Lost || s.runs >= maxStartRuns:
		p.notify(PostStartRepeated, cut+". It failed: "+in.Err.Error())
		p.dropCutStart()
	}
}

// dropCutStart leaves the container to the kubelet, whose held calls now take their usual way.
func (p *Pod) dropCutStart() {
	s := p.cutStart
	if s == nil {
		return
	}
	p.cutStart, p.editRecord().PostStart = nil, nil
	for _, call := range s.held {
		p.callArrived(call)
	}
}
