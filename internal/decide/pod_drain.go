package decide

import (
	"slices"

	"github.com/lastout/lastout/shutdown"
)

// RunDrain carries out a held sidecar's drain action. Nothing waits for it, and
// [EndWork] cancels it.
type RunDrain struct {
	Sandbox, Container, ID string
	Drain                  shutdown.Drain
}

// DrainEnded is the result of [RunDrain].
type DrainEnded struct {
	Container string
	Result
}

func (RunDrain) effect()  {}
func (DrainEnded) input() {}

// startDrains comes last in a step, when it is known which signals stay held.
func (p *Pod) startDrains() {
	t := p.stop
	// A stop that only guards the sandbox has lastout as its driver even in observe mode.
	if t == nil || !p.rules.allows(t.Termination) || p.newlyIgnored() {
		return
	}
	for _, m := range t.DrainsDue() {
		t.Record(p.now, shutdown.DrainStarted, m.Name, "")
		p.do(RunDrain{t.Plan.SandboxID, m.Name, m.ID, *m.Drain})
	}
}

func (p *Pod) drainEnded(in DrainEnded) {
	t := p.stop
	if t == nil {
		return
	}
	held := slices.ContainsFunc(t.Live(), func(l shutdown.Live) bool { return l.Container == in.Container && !l.Signalled })
	switch {
	case in.Err == nil:
		t.Record(p.now, shutdown.DrainDone, in.Container, "")
	case !held:
		// An app that exits at once leaves no time for the action, and no need of it.
		t.Record(p.now, shutdown.DrainLost, in.Container, "the sidecar was stopped first")
	case in.Lost:
		t.Record(p.now, shutdown.DrainLost, in.Container, "its call was cut off")
	default:
		t.Record(p.now, shutdown.DrainFailed, in.Container, in.Err.Error())
	}
}

// loseDrains notes that the actions which the last daemon had out died with it.
func (p *Pod) loseDrains() {
	if t := p.stop; t != nil {
		for _, name := range t.DrainsRunning() {
			t.Record(p.now, shutdown.DrainLost, name, "the daemon restarted")
		}
	}
}
